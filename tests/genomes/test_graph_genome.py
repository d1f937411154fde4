import graphlib

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.core import tiling
from neuroevo_jax.kernels.choice import device_form, forced_form
from support import genes, graph_outputs, grown_population


def assert_valid(population):
    marking_of = {}
    for genome in jax.device_get(population):
        pairs = [gene[:2] for gene in genes(genome)]
        ids = genome.hidden_ids[: genome.num_hidden].tolist()
        hidden = dict(enumerate(ids, genome.first_hidden))
        outputs = {genome.first_output + o: f"y{o}" for o in range(genome.num_outputs)}
        names = {i: f"x{i}" for i in range(genome.first_hidden)} | hidden | outputs
        assert len(set(pairs)) == len(pairs), "duplicate link"
        assert len(set(ids)) == len(ids), "duplicate node"
        assert {source for source, _ in pairs} <= names.keys(), "dangling source"
        assert {target for _, target in pairs} <= hidden.keys() | outputs.keys(), "dangling target"
        assert [t for _, t in pairs] == sorted(t for _, t in pairs)
        if not genome.recurrent:
            sorter = graphlib.TopologicalSorter()
            for source, target in pairs:
                sorter.add(target, source)
            sorter.prepare()
        for (source, target), marking in zip(pairs, genome.markings.tolist(), strict=False):
            assert marking_of.setdefault((names[source], names[target]), marking) == marking
        for array in (
            genome.weights,
            genome.sources,
            genome.targets,
            genome.active,
            genome.markings,
        ):
            assert not array[genome.num_genes :].any(), "dirty padding"
        assert not any(array[genome.num_hidden :].any() for array in genome.node_arrays.values())
    assert len(set(marking_of.values())) == len(marking_of)


@pytest.mark.slow
@pytest.mark.parametrize("recurrent", [False, True])
def test_genomes_stay_valid_up_to_and_at_capacity(form, recurrent):
    for generations in (1, 4, 12, 60):
        population, reached = grown_population(generations, recurrent=recurrent)
        assert_valid(population)
    assert population.num_genes.max() == population.max_links
    assert population.num_hidden.max() == population.max_hidden
    assert all(reached[name] > 0 for name in ("max_hidden", "max_links", "max_species"))
    if recurrent:
        assert (population.present & (population.sources >= population.targets)).any()


@pytest.mark.slow
def test_both_forms_breed_the_same_genomes_in_tiles_of_any_size(monkeypatch):
    population, key = grown_population(4, recurrent=False)[0], jax.random.key(0)
    operators = ne.GraphOperators(max_hidden=7, max_links=37, add_node_rate=0.5, add_link_rate=0.6)
    parents, mates = np.random.default_rng(0).integers(0, 41, (2, 101))
    broods = []
    for form, tile in ((device_form(jax.devices()[0]), 101), ("gpu", 101), ("gpu", 7)):
        monkeypatch.setitem(tiling.TILE_VALUES, form, 4 * 37 * tile)
        with forced_form(form):
            breed = jax.jit(lambda *arguments: operators.breed(key, *arguments))
            broods.append(breed(population, parents, mates, np.arange(101) % 9 > 0))
    assert (broods[0][0].num_genes > population.num_genes[parents]).mean() > 0.5
    chex.assert_trees_all_close(*broods, atol=5e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hidden", "output", "recurrent"),
    [
        ("steep_sigmoid", "steep_tanh", False),
        ("relu", "identity", False),
        ("sin", "abs", False),
        ("tanh", "sigmoid", True),
    ],
)
def test_forward_pass_matches_a_graph_walk(form, hidden, output, recurrent):
    population = grown_population(12, recurrent=recurrent)[0]
    population = population.replace(hidden_activation=hidden, output_activation=output)
    random = np.random.default_rng(0)
    x, y = random.normal(size=(19, 3)), random.normal(size=(19, 2))
    expected = np.array([graph_outputs(genome, x) for genome in jax.device_get(population)])
    np.testing.assert_allclose(ne.Model(population)(x), expected, atol=1e-9)
    errors = ((expected - y) ** 2).mean(axis=(1, 2))
    np.testing.assert_allclose(-ne.evaluate(population, ne.Regression(x, y)), errors, rtol=1e-5)


def test_a_recurrent_model_can_be_stepped():
    model = ne.Model(grown_population(12, recurrent=True)[0][5])
    x, state = np.random.default_rng(0).normal(size=(6, 3)), model.initial_state()
    for row, expected in zip(x, graph_outputs(jax.device_get(model.genome), x), strict=True):
        state, outputs = model.step(state, row)
        np.testing.assert_allclose(outputs, expected, atol=1e-9)


def test_padding_and_neighbours_are_inert(form):
    population = grown_population(4, recurrent=False)[0]
    problem = ne.Regression(np.ones((19, 3)), np.ones((19, 2)))
    junk = {"weights": np.nan, "sources": 5, "targets": 6, "active": True, "markings": 7}
    dirty = population.replace(
        **{k: jnp.where(population.present, getattr(population, k), v) for k, v in junk.items()}
    )
    clean_fitness = ne.evaluate(population, problem)
    np.testing.assert_array_equal(ne.evaluate(dirty, problem), clean_fitness)
    assert ne.diversity.set_union(dirty) == ne.diversity.set_union(population)
    poisoned = population.replace(weights=population.weights.at[::2].set(np.nan))
    np.testing.assert_array_equal(ne.evaluate(poisoned, problem)[1::2], clean_fitness[1::2])
    unconnected = population.replace(active=jnp.zeros_like(population.active))
    np.testing.assert_allclose(ne.evaluate(unconnected, problem), -1)


@pytest.mark.parametrize("max_links", [37, 600])
def test_distance_matches_dictionaries(form, max_links):
    population = grown_population(12, recurrent=False)[0].resized(9, max_links)
    assert_valid(population)
    tables = [
        dict(zip(g.markings[: g.num_genes].tolist(), g.weights.tolist(), strict=False))
        for g in jax.device_get(population)
    ]
    other = tables[3]
    expected = [
        len(own.keys() ^ other.keys())
        + 2 * np.mean([abs(own[key] - other[key]) for key in own.keys() & other.keys()])
        for own in tables
    ]
    distance = jax.jit(ne.GraphOperators.distance_from)(
        ne.GraphOperators(), population, population[3]
    )
    np.testing.assert_allclose(distance, expected, rtol=1e-5)


def test_set_union_counts_enabled_markings():
    population = grown_population(12, recurrent=False)[0]
    links = np.asarray(population.markings)[np.asarray(population.enabled)]
    expected = len(population) * len(set(links)) / len(links)
    assert ne.diversity.set_union(population) == pytest.approx(expected)
