"""MAP-Elites against a plain dict of cells, and its repertoire in results, files and studies."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import neuroevo_jax as ne
from neuroevo_jax.algorithms.repertoire.cells import voronoi
from support import assert_same_bits, assert_same_run, command, compilations, small_regression

BOUNDS = [(-1, 1), (-1, 1)]
SEARCH = ne.MapElites(ne.AdaptiveGASP(population_size=31), BOUNDS, (5, 4))
X = np.array([[-1.0], [0.5], [1.0]], np.float32)


def _fixed(network, key, generation):
    outputs = jnp.tanh(network(X)[:, 0])
    return ne.Evaluation(-(outputs[2] ** 2), behaviour=outputs[:2])


def _noisy(network, key, generation):
    found = _fixed(network, key, generation)
    return found.replace(fitness=found.fitness + jax.random.normal(key))


FIXED, NOISY = ne.Objective(_fixed, 1, 1), ne.Objective(_noisy, 1, 1)


@pytest.fixture(scope="module")
def result():
    return ne.run(SEARCH, FIXED, 30)


@pytest.mark.parametrize("cells", [(5, 4), pytest.param(60, marks=pytest.mark.slow)])
def test_each_cell_keeps_the_first_of_its_fittest(cells):
    search, random = SEARCH.replace(cells=cells, rescore_rate=0, floor=1), np.random.default_rng(0)
    state, wanted = search.init(jax.random.key(0), 1, 1), {}
    for generation in range(12):
        fitness, points = random.integers(0, 5, 31) * 1.0, random.normal(0, 0.7, (31, 2))
        fitness[0], points[1, 0], points[2, 1] = np.nan, np.nan, np.inf
        inside, weights = (points.clip(-1, 1) + 1) / 2, np.asarray(search.ask(state).weights)
        for genome in range(3, 31):
            if cells == 60:
                cell = np.linalg.norm(state.elites.centres - inside[genome], axis=1).argmin()
            else:
                cell = np.minimum(inside[genome] * cells, [4, 3]).astype(int) @ [4, 1]
            if fitness[genome] > wanted.get(cell, (-1,))[0]:
                wanted[cell] = fitness[genome], points[genome], weights[genome]
        told = ne.Evaluation(fitness, behaviour=points)
        state, info = search.tell(jax.random.key(generation), state, told)
        assert info.metrics["num_nan_behaviours"] == 2
        is_outside = (np.abs(np.delete(points, [1, 2], 0)) > 1).any(axis=1)
        assert info.metrics["num_out_of_bounds"] == is_outside.sum()
        assert info.metrics["coverage"] == pytest.approx(len(wanted) / np.prod(cells))
        assert info.metrics["qd_score"] == sum(max(each[0] - 1, 0) for each in wanted.values())
    elites = jax.device_get(state.elites)
    assert set(elites.filled[: elites.num_filled]) == set(wanted)
    for cell, (fitness, point, weights) in wanted.items():
        assert elites.fitness[cell] == fitness
        np.testing.assert_allclose(elites.behaviour[cell], point, rtol=1e-6)
        np.testing.assert_array_equal(elites.genomes.weights[cell], weights)


@pytest.mark.parametrize(
    ("cells", "axes", "has_buckets"), [(700, 2, True), (50, 7, False), (3, 70, False)]
)
def test_a_voronoi_cell_is_that_of_the_nearest_centre(cells, axes, has_buckets):
    found, points = voronoi(cells, axes), np.random.default_rng(0).random((20_000, axes), "f4")
    assert (found.candidates is not None) == has_buckets
    located = np.asarray(jax.jit(type(found).locate)(found, points))
    gaps = np.linalg.norm(found.centres[located] - points, axis=1)
    np.testing.assert_allclose(gaps, KDTree(found.centres).query(points)[0], atol=1e-6)
    sizes = np.bincount(located, minlength=cells)
    assert sizes.std() < 0.35 * sizes.mean()


def test_the_elites_score_and_behave_as_the_repertoire_says(result, tmp_path):
    found = result.repertoire
    outputs = np.tanh(found.models(X)[..., 0])
    np.testing.assert_allclose(found.fitness, -(outputs[:, 2] ** 2), atol=1e-5)
    np.testing.assert_allclose(found.behaviour, outputs[:, :2], atol=1e-5)
    assert (np.abs(found.behaviour - found.centres[found.cells]) <= [0.2001, 0.2501]).all()
    assert found.coverage == len(found) / 20 > 0.8
    assert found.fitness.max() == result.best_fitness
    assert found.qd_score == pytest.approx((found.fitness - found.floor).sum())
    assert found.qd_score == pytest.approx(result.history.qd_score.iloc[-1], rel=1e-5)
    assert result.history.qd_score.is_monotonic_increasing
    assert_same_bits(found.nearest(found.behaviour[3]), found.models[3])
    result.save(tmp_path / "result.npz")
    pd.testing.assert_frame_equal(ne.load(tmp_path / "result.npz").repertoire.table, found.table)
    picture = ne.plot.repertoire(result, ["$x$", "y"]).images[0].get_array()
    np.testing.assert_array_equal(picture.T.compressed(), found.fitness)


def test_a_fixed_fitness_is_never_scored_again_and_a_run_resumes(result, tmp_path):
    with compilations() as compiled:
        assert_same_run(ne.run(SEARCH.replace(rescore_rate=0), FIXED, 30), result)
    assert compiled == []
    ne.run(SEARCH, FIXED, 11, checkpoint=tmp_path / "run.npz")
    resumed = ne.run(SEARCH, FIXED, 30, checkpoint=tmp_path / "run.npz")
    assert_same_run(resumed, result)
    assert_same_bits(resumed.kept, result.kept)


@pytest.mark.slow
def test_no_cell_keeps_a_lucky_score():
    found = ne.run(SEARCH.replace(floor=-5), NOISY, 600)
    elites = found.repertoire
    truth = np.asarray(ne.evaluate(elites.models, FIXED))
    # The best of a cell's thousand scores would be three standard deviations too high.
    assert abs((elites.fitness - truth).mean()) < 3 / np.sqrt(12 * len(elites))
    estimates = found.history.qd_score[-100:] / len(elites) - 5
    assert estimates.mean() < truth.mean() + 0.5


@pytest.mark.slow
def test_on_batches_the_winner_is_as_good_as_any_elite():
    for seed in range(4):
        found = ne.run(ne.MapElites(SEARCH.algorithm), small_regression(batch_size=2), 20, seed)
        assert found.best_fitness >= found.repertoire.fitness.max() - 1e-6
        assert found.best_fitness == pytest.approx(-found.train_error, rel=1e-4)


@pytest.mark.slow
def test_a_study_compares_qd_scores_from_one_floor(result):
    study = ne.sweep(SEARCH, FIXED, 30, 3)
    found = [each.repertoire for each in study["MapElites(AdaptiveGASP)"]]
    assert_same_bits(found[0].fitness, result.repertoire.fitness)
    floor = min(each.floor for each in found)
    np.testing.assert_allclose(
        study.table.qd_score, [(e.fitness - floor).sum() for e in found], 1e-6
    )
    assert study.default_column == "qd_score"
    light = ne.sweep(SEARCH, FIXED, 30, 3, keep_populations=False)
    assert light.table[["coverage", "qd_score"]].equals(study.table[["coverage", "qd_score"]])


@pytest.mark.slow
def test_on_a_plain_problem_the_behaviour_is_the_size():
    found = ne.run(ne.MapElites(ne.NEAT(population_size=31)), small_regression(), 40).repertoire
    sizes = np.column_stack([found.models.num_hidden, found.models.num_links])
    np.testing.assert_array_equal(found.behaviour, sizes)
    assert sizes[:, 0].max() > 4


@pytest.mark.slow
def test_the_command_writes_the_repertoire(capsys, tmp_path):
    options = "--algorithm", "map-elites:adaptive-gasp", "--set", "cells=30", "--generations", 5
    assert command(capsys, "run", "--problem", "arm", *options, "--out", tmp_path)[0] == 0
    table, models = pd.read_csv(tmp_path / "repertoire.csv"), ne.load(tmp_path / "repertoire.npz")
    np.testing.assert_allclose(ne.evaluate(models, ne.problems.Arm()), table.fitness, rtol=1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SEARCH.replace(bounds=(0, 1)), "bounds must be a pair"),
        (lambda: SEARCH.replace(bounds=[(0, 1), (1, 1)]), "low below high"),
        (lambda: SEARCH.replace(cells=(3, 3, 3)), "each of the 2 bounds"),
        (lambda: SEARCH.replace(cells=(10**5, 10**5)), "number of cells"),
        (lambda: SEARCH.replace(cells=0), "cells must be"),
        (lambda: ne.MapElites(ne.HyperNEAT()), "cannot stand around HyperNEAT"),
        (lambda: ne.Pareto(SEARCH), "cannot be inside Pareto"),
        (lambda: ne.run(SEARCH.replace(bounds=None), FIXED), "needs its bounds"),
        (lambda: ne.run(SEARCH.replace(bounds=[(0, 1)], cells=None), FIXED), "has 2 numbers"),
    ],
)
def test_what_cannot_work_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
