import jax
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.problems.tasks import maze
from support import small_regression

KEY = jax.random.key(0)


def test_novelty_is_the_mean_distance_to_the_nearest_in_population_and_archive(form):
    settings = {"num_neighbours": 3, "archive_size": 5, "num_archived": 2}
    algorithm = ne.Novelty(ne.SGA(population_size=12), **settings)
    state, archive, random = algorithm.init(KEY, 2, 1), np.zeros((0, 2)), np.random.default_rng(0)
    for _ in range(5):
        points = random.normal(size=(12, 2)).astype(np.float32)
        points[3], points[7, 1] = points[4], np.nan
        sound = np.delete(points, 7, axis=0)
        gaps = np.linalg.norm(sound[:, None] - np.vstack([sound, archive]), axis=2)
        wanted = np.sort(gaps, axis=1)[:, 1:4].mean(axis=1)
        state, info = algorithm.tell(KEY, state, ne.Evaluation(np.zeros(12), behaviour=points))
        assert info.metrics["novelty"] == pytest.approx(wanted.mean(), rel=1e-5)
        archive = np.vstack([archive, sound[np.argsort(-wanted, kind="stable")[:2]]])[-5:]
        kept = np.asarray(state.archive)[:, 0]
        assert sorted(kept[np.isfinite(kept)]) == sorted(archive[:, 0])


@pytest.mark.parametrize(("share", "parent"), [(0, 0), (1, 11)])
def test_the_share_of_fitness_decides_who_breeds(share, parent):
    inner = ne.AdaptiveGASP(population_size=12, keep_species=False)
    algorithm, places = ne.Novelty(inner, fitness_share=share), np.eye(12)[:, :1]
    told = ne.Evaluation(np.arange(12.0), behaviour=places)
    assert algorithm.tell(KEY, algorithm.init(KEY, 2, 1), told)[1].parents[0, 0] == parent


def test_a_problem_without_behaviour_is_told_what_to_give():
    with pytest.raises(ValueError, match='behaviour="outputs"'):
        ne.run(ne.Novelty(ne.GASP()), small_regression(), 2)


def _cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


@pytest.mark.slow
def test_novelty_finds_the_way_through_the_maze_and_never_crosses_a_wall():
    problem = ne.problems.Maze()
    result = ne.run(ne.Novelty(ne.NEAT()), problem, 300)
    path = problem.path(result.best)
    assert result.stop_reason == "target"
    assert result.best_fitness == result.history.best_fitness.max()
    assert np.linalg.norm(path[-1] - maze.GOAL) == pytest.approx(-result.best_fitness, abs=1e-3)
    starts, moves = path[:-1, None], np.diff(path, axis=0)[:, None]
    first, second = maze.WALLS[:, 0], maze.WALLS[:, 1]
    splits_wall = _cross(moves, first - starts) * _cross(moves, second - starts) < 0
    sides = (_cross(second - first, end - first) for end in (starts, starts + moves))
    assert not (splits_wall & (next(sides) * next(sides) < 0)).any()
    assert len(ne.plot.maze(result).collections[1].get_offsets()) == 150
