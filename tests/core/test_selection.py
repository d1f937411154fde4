import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from neuroevo_jax.core import random, selection, sums
from support import assert_frequency

KEYS = jax.random.split(jax.random.key(0), 4000)


def test_random_numbers_are_uniform_and_independent():
    neighbours = jax.vmap(jax.random.key)(jnp.arange(400))
    for table in (
        jax.vmap(lambda key: random.uniforms(key, 500))(neighbours),
        jax.vmap(lambda key: random.uniforms(key, 500))(random.split(neighbours[0], 400)),
        random.unit(random.gene_bits(random.genome_seeds(neighbours[0], 400), 500)),
    ):
        table = np.asarray(table)
        assert stats.kstest(table.ravel(), "uniform").pvalue > 1e-4
        for a, b in ((table[::2], table[1::2]), (table[:, ::2], table[:, 1::2])):
            cells = np.histogram2d(a.ravel(), b.ravel(), 16, [(0, 1)] * 2)[0]
            assert stats.chisquare(cells.ravel()).pvalue > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("pressure", [1.0, 1.5, 2.0])
def test_universal_sampling_follows_linear_ranks(pressure):
    sizes = [5, 0, 1, 2, 9]
    layout = selection.blocks(jnp.array(sizes), 17)
    drawn = jax.vmap(lambda key: selection.universal_sample(key, layout, layout, pressure))(KEYS)
    expected = np.concatenate([np.linspace(pressure, 2 - pressure, n) ** (n > 1) for n in sizes])
    counts = np.array([np.bincount(row, minlength=17) for row in np.asarray(drawn)])
    np.testing.assert_allclose(counts.mean(axis=0), expected, atol=0.04)
    # What sets it apart from a roulette wheel: every count is within one of its expectation.
    assert (np.abs(counts - expected) < 1 + 1e-9).all()
    assert (layout.species[drawn] == layout.species).all()


@pytest.mark.parametrize(("size", "rate"), [(100, 0.05), (7, 0.05), (30, 0.11)])
def test_kill_replaces_the_worst_by_the_best_at_its_rate(size, rate):
    kept = np.asarray(jax.vmap(lambda key: selection.kill(key, jnp.arange(size), rate))(KEYS))
    killed = size - 1 - kept.max(axis=1)
    assert killed.mean() == pytest.approx(size * rate, abs=0.04)
    for row, number in zip(kept[:50], killed, strict=False):
        assert row.tolist() == sorted([*range(size - number), *range(number)])


def test_ties_fall_at_random_and_non_finite_fitness_last():
    fitness = jnp.array([np.inf, -0.0, np.nan, 0.0, -5, 2, -np.inf])
    order = np.asarray(jax.vmap(lambda key: selection.best_first(key, fitness))(KEYS))
    assert (order[:, [0, 3]] == [5, 4]).all()
    assert (np.sort(order[:, 4:]) == [0, 2, 6]).all()
    assert_frequency((order[:, 1] == 1).sum(), len(KEYS), 0.5)


def test_shuffling_is_uniform_inside_blocks():
    layout = selection.blocks(jnp.array([3, 0, 4]), 7)
    orders = np.asarray(jax.vmap(lambda key: selection.shuffle_within(key, layout))(KEYS))
    assert (np.sort(orders[:, :3]) == [0, 1, 2]).all()
    counts = np.unique(orders[:, 3:], axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 1e-4


@pytest.mark.parametrize("limit", [15, 2**30])
def test_stable_order(form, limit):
    values = np.random.default_rng(0).integers(0, limit, 1001)
    order = selection.stable_order(jnp.array(values))
    np.testing.assert_array_equal(order, np.argsort(values, kind="stable"))


def test_millions_neither_overflow_nor_stall():
    size = 20_000_000
    assert jax.jit(lambda: sums.total(jnp.full(size, 224)))() == pytest.approx(224 * size, rel=1e-6)

    @jax.jit
    def share_of_better_half(key):
        layout = selection.one_block(size)
        return sums.mean(selection.universal_sample(key, layout, layout, 1.5) < size // 2)

    assert share_of_better_half(KEYS[0]) == pytest.approx(0.625, abs=1e-5)


@pytest.mark.parametrize("size", [3000, 3_000_000])
def test_best_first_orders_every_float(size):
    random = np.random.default_rng(0)
    fitness = (random.normal(size=size) * 10.0 ** random.integers(-20, 20, size)).astype(np.float32)
    order = jax.jit(selection.best_first)(KEYS[0], fitness)
    np.testing.assert_array_equal(fitness[order], np.sort(fitness)[::-1])
