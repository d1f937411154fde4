import jax
import numpy as np
import pytest

import neuroevo_jax as ne

PEAKS = ne.problems.MovingPeaks(change_every=3)


def landscapes(key, generations):
    state, advance = PEAKS.init(key), jax.jit(PEAKS.advance)
    return [jax.device_get(state := advance(state, key, g)) for g in range(1, generations + 1)]


@pytest.mark.slow
def test_the_landscape_follows_scenario_2():
    states = landscapes(jax.random.key(0), 600)
    centres, heights, widths = (
        np.array([getattr(state, name) for state in states])
        for name in ("centres", "heights", "widths")
    )
    assert centres.shape == (600, 10, 5)
    assert (heights[:3] == 50).all()
    moves = np.linalg.norm(np.diff(centres, axis=0), axis=2)
    assert (moves.any(axis=1) == (np.arange(1, 600) % 3 == 0)).all()
    assert np.median(moves[2::3]) == pytest.approx(1, abs=1e-4)
    assert moves.max() < 1.001
    for values, low, high, severity in (
        (centres, 0, 100, None),
        (heights, 30, 70, 7),
        (widths, 1, 12, 1),
    ):
        assert low <= values.min() <= values.max() <= high
        if severity:
            central = np.abs(values[::3][:-1] - (low + high) / 2) < (high - low) / 10
            assert np.diff(values[::3], axis=0)[central].std() == pytest.approx(severity, rel=0.15)


@pytest.mark.slow
def test_fitness_and_offline_error_match_their_definitions(tmp_path):
    algorithm, errors, best = ne.GASP(population_size=31), [], -np.inf
    # Each call resumes, so that every generation's population is seen, and the landscape is saved.
    results = [ne.run(algorithm, PEAKS, g, checkpoint=tmp_path / "c") for g in range(1, 9)]
    for generation, (result, state) in enumerate(
        zip(results, landscapes(results[0].best_key, 8), strict=True)
    ):
        points = result.population.predict([1.0])
        gaps = np.linalg.norm(points[:, None] - state.centres, axis=2)
        fitness = (state.heights - state.widths * gaps).max(axis=1)
        np.testing.assert_allclose(result.fitness, fitness, atol=2e-3)
        best = -np.inf if generation % 3 == 0 else best
        errors += [state.heights.max() - (best := max(best, value)) for value in fitness]
        assert result.history.offline_error.iloc[-1] == pytest.approx(np.mean(errors), rel=1e-4)
    again = ne.evaluate(result.best, PEAKS, result.best_key, result.best_generation)
    assert again == pytest.approx(result.best_fitness, abs=1e-3)
    assert ne.sweep(algorithm, PEAKS, 8, 1).table.offline_error.item() == pytest.approx(
        np.mean(errors), rel=1e-4
    )


@pytest.mark.slow
def test_species_that_search_the_coordinates_track_the_peaks():
    peaks = ne.problems.MovingPeaks()
    settings = {"population_size": 50, "genomes_per_species": 5, "radius": 0.3}
    study = ne.sweep(ne.SpeciesDE(operators=peaks.operators, **settings), peaks, 5000, seeds=4)
    assert study.table.evaluations.tolist() == [100 * 5000] * 4
    assert study.table.offline_error.mean() < 8
