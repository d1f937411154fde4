"""Several objectives, against the definitions written out in float64 NumPy."""

import itertools

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.algorithms.multiobjective import dominance
from support import assert_same_run, command, small_regression


def peeled_ranks(points):
    """Take the non-dominated away, again and again. Failures come after all the others."""
    is_finite, ranks = np.isfinite(points).all(axis=1), np.zeros(len(points), int)
    left, rank = np.flatnonzero(is_finite), 0
    while left.size:
        a, b = points[left, None], points[None, left]
        is_beaten = ((a >= b).all(axis=2) & (a > b).any(axis=2)).any(axis=0)
        ranks[left[~is_beaten]], left, rank = rank, left[is_beaten], rank + 1
    return np.where(is_finite, ranks, rank)


def volume_of_cells(points, reference):
    """Cut space at every coordinate, and add up the cells whose far corner some point covers."""
    points = points[np.isfinite(points).all(axis=1) & (points > reference).all(axis=1)]
    cuts = [np.unique([low, *values]) for low, values in zip(reference, points.T, strict=True)]
    corners = np.array(list(itertools.product(*(cut[1:] for cut in cuts)))).reshape(-1, len(cuts))
    sizes = np.array(list(itertools.product(*map(np.diff, cuts)))).reshape(-1, len(cuts))
    return sizes.prod(axis=1) @ (points[:, None] >= corners).all(axis=2).any(axis=0)


def awkward_points(seed, size, width):
    """Some sets are full of ties, some are long chains, and all have values that are not finite."""
    random = np.random.default_rng(seed)
    points = random.normal(size=(size, width)) + (seed % 4 == 3) * 30 * random.normal(
        size=(size, 1)
    )
    points = np.round(points, [0, 1, 9, 9][seed % 4])
    is_bad = random.random(points.shape) < 0.03
    return np.where(is_bad, random.choice([np.nan, np.inf, -np.inf], points.shape), points)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_ranks(width, form):
    for seed in range(12):
        points = awkward_points(seed, 301, width)
        np.testing.assert_array_equal(ne.pareto_ranks(points), peeled_ranks(points))


def test_ranks_tell_apart_what_float32_would_not():
    assert ne.pareto_ranks([[1e9, 0], [1e9 + 1, 0], [1e9, -0.0]]).tolist() == [1, 0, 1]


@pytest.mark.parametrize(("size", "width"), [(9, 1), (60, 2), (25, 3), (12, 4)])
def test_hypervolume(size, width):
    for seed in range(12):
        points, reference = awkward_points(seed, size, width), np.full(width, -1.0)
        assert ne.hypervolume(points, reference) == pytest.approx(
            volume_of_cells(points, reference)
        )


@pytest.mark.slow
def test_a_large_hypervolume_is_estimated_closely():
    points, reference = np.random.default_rng(0).integers(1, 6, (40, 6)), np.zeros(6)
    exact = volume_of_cells(points, reference)
    assert ne.hypervolume(points, reference) == pytest.approx(exact, rel=0.02)


def test_the_crowded_come_after_the_ends_and_copies_after_all():
    points = np.array([[0, 9], [1, 8], [2, 7], [9, 0], [1, 8], [0, 0], [np.nan, 99]], np.float32)
    order, num_leading = dominance.best_first(points)
    assert (sorted(order[:2].tolist()), num_leading) == ([0, 3], 4)
    assert order[2:].tolist() == [2, 1, 5, 4, 6]


def test_bad_objectives_are_refused():
    with pytest.raises(ValueError, match=r"\[points, objectives\]"):
        ne.pareto_ranks([1, 2])
    with pytest.raises(ValueError, match="reference must be 2 finite"):
        ne.hypervolume([[1, 2]], [0, np.nan])
    with pytest.raises(ValueError, match="131,072 points"):
        ne.pareto_ranks(np.zeros((2**17 + 1, 3)))
    with pytest.raises(ValueError, match="inside itself"):
        ne.Pareto(ne.Pareto(ne.GASP()))


def test_a_plain_problem_trades_error_against_links(tmp_path):
    rows, algorithm = small_regression(), ne.Pareto(ne.AdaptiveGASP(population_size=40))
    result = ne.run(algorithm, rows, 40)
    models, points = result.pareto, np.asarray(result.pareto_objectives, np.float64)
    errors = ((models(rows.x) - rows.y) ** 2).mean(axis=(1, 2))
    np.testing.assert_allclose(points, -np.column_stack([errors, models.genome.num_links]), 1e-4)
    assert len(points) > 3
    assert not peeled_ranks(points).any()
    assert points[0, 0] == result.best_fitness
    volumes = result.history.hypervolume
    assert volumes.iloc[-1] == pytest.approx(volume_of_cells(points, result.pareto_reference), 1e-5)
    assert (volumes.diff()[1:] > -1e-5 * volumes.max()).all()
    assert result.num_evaluations == 40 * 40
    result.save(tmp_path / "result.npz")
    assert_same_run(loaded := ne.load(tmp_path / "result.npz"), result)
    np.testing.assert_array_equal(loaded.pareto(rows.x), models(rows.x))
    assert ne.plot.pareto(result).get_xlabel() == "links"


CORNERS = np.array([[0, 0], [1, 0], [0, 1]], np.float32)


def _near_corners(network, key, generation):
    point = network(jnp.ones(1))
    closeness = -((point - CORNERS) ** 2).sum(axis=1)
    return ne.Evaluation(closeness.sum(), objectives=closeness)


@pytest.mark.slow
def test_three_objectives_fill_the_triangle_between_their_optima():
    result = ne.run(ne.Pareto(ne.NEAT(population_size=60)), ne.Objective(_near_corners, 1, 2), 60)
    points = result.pareto(np.ones(1))
    wanted = -((points[:, None] - CORNERS) ** 2).sum(axis=2)
    np.testing.assert_allclose(result.pareto_objectives, wanted, atol=1e-5)
    assert len(points) > 40
    assert (wanted.max(axis=0) > -0.01).all()
    assert np.median(np.maximum(-points.min(axis=1), points.sum(axis=1) - 1)) < 0.02
    assert ne.plot.pareto(result, names=["a", "b", "c"]).get_ylabel() == "b"


@pytest.mark.slow
def test_survivors_are_scored_again_where_fitness_moves():
    def falling(network, key, generation):
        return -(network(jnp.ones(1))[0] ** 2) - 10.0 * generation

    result = ne.run(ne.Pareto(ne.GASP(population_size=20)), ne.Objective(falling, 1, 1), 5)
    assert (result.pareto_objectives[:, 0] <= -50).all()
    assert result.num_evaluations == 5 * 40


@pytest.mark.slow
def test_a_study_compares_hypervolumes_from_one_reference():
    algorithm = ne.Pareto(ne.GASP(population_size=20), reference=(-1, -80))
    study = ne.sweep({"arm": algorithm}, small_regression(), 5, seeds=2)
    wanted = [ne.hypervolume(r.pareto_objectives, (-1, -80)) for r in study["arm"]]
    np.testing.assert_allclose(study.table.hypervolume, wanted, rtol=1e-5)


def _near_two_points(network, key, generation):
    closeness = -((network(jnp.ones(1))[0] - jnp.array([1.0, -1.0])) ** 2)
    return ne.Evaluation(closeness[0], objectives=closeness)


@pytest.mark.slow
def test_islands_and_a_warm_start_keep_the_whole_front():
    problem, inner = ne.Objective(_near_two_points, 1, 1), ne.SGA(population_size=10)
    algorithm = ne.Islands(ne.Pareto(inner, reference=(-4, -4)), 4, migrate_every=2)
    result = ne.run(algorithm, problem, 30)
    assert len(result.pareto) > 20
    again = ne.run(algorithm, problem, 1, start=result)
    assert again.history.hypervolume[0] >= result.history.hypervolume.iloc[-1] - 1e-4


@pytest.mark.slow
def test_the_first_objective_is_the_fitness_under_novelty_and_after_refinement():
    rows, inner = small_regression(), ne.Pareto(ne.GASP(population_size=20))
    result = ne.run(ne.Novelty(inner, behaviour="outputs"), rows, 5)
    for each in (result, refined := ne.refine(result, rows, 50)):
        errors = ((each.pareto(rows.x) - rows.y) ** 2).mean(axis=(1, 2))
        np.testing.assert_allclose(each.pareto_objectives[:, 0], -errors, rtol=1e-3)
    assert refined.pareto_objectives[0, 0] > result.pareto_objectives[0, 0]


@pytest.mark.slow
def test_the_command_writes_a_front_that_it_can_export(capsys, tmp_path):
    flags = "--algorithm", "islands:pareto:gasp", "--population-size", 10, "--generations", 3
    assert command(capsys, "run", *flags, "--problem", "xor", "--out", tmp_path)[0] == 0
    table, path = pd.read_csv(tmp_path / "pareto.csv"), tmp_path / "pareto.npz"
    assert table.links.tolist() == (-table.objective_2).tolist()
    assert "--index" in command(capsys, "export", path)[2]
    assert command(capsys, "export", path, "--index", 0)[1].strip() == ne.load(path)[0].formula()
