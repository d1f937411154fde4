import numpy as np
import pytest

import neuroevo_jax as ne
from support import random_matrices


def figure_6():
    """The pair of Foo, Goh and Li's Fig. 6, from their link numbers."""
    first = [3, 4, 5, 6, 9, 10, 12, 13, 14, 15]
    second = [1, 3, 4, 5, 7, 9, 10, 12, 13, 14, 15, 16, 18, 19, 20]
    bits = np.array([np.isin(np.arange(1, 21), links) for links in (first, second)])
    return ne.MatrixGenome(0.5 * bits.reshape(2, 4, 5).transpose(0, 2, 1), [3, 4])


def link_sets(weights, widths):
    return [set(np.flatnonzero(w[:, :h].T)) for w, h in zip(weights, widths, strict=True)]


def slow_union(sets):
    return len(sets) * len(set().union(*sets)) / sum(map(len, sets)) if sets else np.nan


def test_figure_6():
    assert ne.diversity.set_union(figure_6()) == pytest.approx(1.28)


def test_clones_have_diversity_one():
    assert ne.diversity.set_union(figure_6()[np.zeros(7, int)]) == pytest.approx(1)
    assert ne.diversity.set_union(ne.MatrixGenome(np.zeros((3, 4, 2)), [1, 2, 2])) == 1


@pytest.mark.parametrize("shape", [(25, 14, 1, 14), (9, 2, 3, 5), (3, 30, 1, 2)])
def test_set_union_matches_python_sets(shape):
    for seed in range(5):
        weights, widths = random_matrices(seed, *shape, density=0.4)
        population, sets = ne.MatrixGenome(weights, widths), link_sets(weights, widths)
        assert ne.diversity.set_union(population) == pytest.approx(slow_union(sets))
    by_width = [[sets[i] for i in np.flatnonzero(widths == h)] for h in range(shape[-1] + 1)]
    by_species = ne.diversity.set_union_by_species(population)
    np.testing.assert_allclose(by_species, list(map(slow_union, by_width)), rtol=1e-6)
