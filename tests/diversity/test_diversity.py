import itertools

import jax
import numpy as np
import pytest

import neuroevo_jax as ne
from support import grown_population, random_matrices, small_regression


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


def slow_measures(bits, is_graph=False):
    """The paper's equations on a table of 0 and 1, genomes by loci."""
    size, num_loci = bits.shape
    shares = [(p, 1 - p) for p in bits.mean(axis=0)]
    distances = np.abs(bits - bits[1]).sum(axis=1)
    genome_numbers, locus_numbers = np.argwhere(bits).T + 1
    most = bits.sum() if is_graph else min(num_loci, bits.sum())
    return {
        "hamming": sum(np.abs(a - b).sum() for a, b in itertools.combinations(bits, 2)),
        "entropy": np.mean([-sum(p * np.log2(p) for p in pair if p) for pair in shares]),
        "neighbourhood": sum(k * (distances == k).sum() for k in range(num_loci + 1)) / size,
        "centre_of_mass": [locus_numbers.mean(), genome_numbers.mean()],
        "linguistic_complexity": bits.any(axis=0).sum() / most,
    }


def measure(name, population):
    pivot = {"pivot": 1} if name == "neighbourhood" else {}
    return getattr(ne.diversity, name)(population, **pivot)


def test_the_worked_values_for_figure_6():
    worked = {
        "hamming": 7,
        "entropy": 0.35,
        "neighbourhood": 3.5,
        "centre_of_mass": [10.28, 1.6],
        "linguistic_complexity": 0.8,
    }
    for name, value in worked.items():
        np.testing.assert_allclose(
            jax.jit(measure, static_argnums=0)(name, figure_6()), value, 1e-6
        )


@pytest.mark.parametrize("shape", [(25, 14, 1, 14), (3, 2, 3, 5)])
def test_matrix_measures_match_their_equations(shape):
    for seed in range(8):
        weights, widths = random_matrices(seed, *shape, density=0.1 * (seed + 3))
        population, sets = ne.MatrixGenome(weights, widths), link_sets(weights, widths)
        bits = np.array([np.isin(range(weights[0].size), list(links)) for links in sets], int)
        for name, value in slow_measures(bits).items():
            np.testing.assert_allclose(measure(name, population), value, rtol=1e-5)
        levels = np.floor(weights / 0.25).transpose(0, 2, 1).reshape(len(sets), -1)
        pairs = [{(i, level[i]) for i in links} for links, level in zip(sets, levels, strict=True)]
        assert ne.diversity.weighted_set_union(population) == pytest.approx(slow_union(pairs))


@pytest.mark.slow
@pytest.mark.parametrize("generations", [1, 12])
def test_graph_measures_match_their_equations(form, generations):
    population = jax.device_get(grown_population(generations, recurrent=False)[0]).resized(7, 90)

    def counted(genome):
        return np.asarray(genome.enabled) & (np.asarray(genome.weights) != 0)

    links = [np.asarray(genome.markings)[counted(genome)] for genome in population]
    bits = np.array([np.isin(np.unique(np.concatenate(links)), own) for own in links], int)
    expected = slow_measures(bits, is_graph=True)
    del expected["centre_of_mass"]
    for name, value in expected.items():
        np.testing.assert_allclose(measure(name, population), value, rtol=1e-5)
    levels = [np.floor(np.asarray(g.weights)[counted(g)] / 0.5) for g in population]
    pairs = [set(zip(*genes, strict=True)) for genes in zip(links, levels, strict=True)]
    assert ne.diversity.weighted_set_union(population, 0.5) == pytest.approx(slow_union(pairs))
    with pytest.raises(ValueError, match="matrix genomes"):
        ne.diversity.centre_of_mass(population)


def test_hamming_does_not_overflow():
    population = figure_6()[np.arange(300_000) % 2]
    assert ne.diversity.hamming(population) == pytest.approx(7 * 150_000**2, rel=1e-6)


@pytest.mark.slow
def test_a_run_records_measures():
    def widest(population):
        return population.num_hidden.max()

    record = ["hamming", ne.diversity.centre_of_mass, widest]
    result = ne.run(ne.GASP(population_size=31), small_regression(), 4, record=record)
    last, population = result.history.iloc[-1], result.population
    assert (last.hamming, last.widest) == (ne.diversity.hamming(population), widest(population))
    assert last.centre_of_mass_1 == pytest.approx(ne.diversity.centre_of_mass(population)[1])
    with pytest.raises(ValueError, match=r"hamming.*got 'haming'"):
        ne.run(ne.GASP(), small_regression(), record="haming")
