"""Playing a population through episodes, at the cost of those that have not ended.

Axes: G genomes in a group, E episodes. Play goes in phases of a few steps. Before each, the genomes
that still have an episode running are gathered into tiles, and the other tiles are skipped.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core import tiling
from neuroevo_jax.core.live import highest
from neuroevo_jax.core.pytree import num_bytes, take
from neuroevo_jax.core.selection import stable_order
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.kernels.choice import by_platform, is_on_cpu
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.spaces import flat_observation

_PHASE_STEPS = 25
# Episodes in a tile that are enough to keep a card busy.
_EPISODES_ON_A_CARD = 2**18


class Transition(NamedTuple):
    """What follows an action."""

    observation: Any
    state: Any
    reward: Array
    ended: Array


class Simulator(NamedTuple):
    """An environment, as pure functions for one episode."""

    reset: Callable[[Array], tuple[Any, Any]]  # from a key to an observation and a state
    act: Callable[[Array, Any, Array], Transition]  # of a key, a state and a network's outputs
    max_steps: int


class _Episode(NamedTuple):
    observation: Any
    state: Any
    memory: Array
    running: Array
    total: Array


def _play(simulator: Simulator, network: Network, episode: _Episode, steps: Any) -> _Episode:
    """One episode after some steps, each given by its key and by whether it is within the limit."""

    def step(episode: _Episode, key_and_counts: tuple[Array, Array]) -> tuple[_Episode, None]:
        key, counts = key_and_counts
        x = flat_observation(episode.observation, network.genome.arity[0], ())
        memory, outputs = network.step(episode.memory, x.astype(jnp.float32))
        after = simulator.act(key, episode.state, outputs)
        reward = jnp.where(jnp.isfinite(outputs).all(), after.reward.reshape(()), jnp.nan)
        running = episode.running & counts
        total = episode.total + jnp.where(running, reward, 0).astype(jnp.float32)
        running = running & ~after.ended.reshape(())
        return _Episode(after.observation, after.state, memory, running, total), None

    return lax.scan(step, episode, steps)[0]


def _play_group(
    simulator: Simulator, group: Model, first: _Episode, phases: Any, tile: int
) -> Array:
    """The returns [G, E] of a group that is a whole number of tiles, from `first` [E]."""
    networks = group.map(lambda network, _: network.whole())  # made once, for all phases

    def in_tiles(tree: Any) -> Any:
        return jax.tree.map(lambda a: a.reshape(len(a) // tile, tile, *a.shape[1:]), tree)

    def phase(carry: tuple[Array, _Episode], steps: Any) -> tuple[tuple[Array, _Episode], None]:
        def play_all(network: Network, episodes: _Episode) -> _Episode:
            return jax.vmap(lambda *own: _play(simulator, network, *own))(episodes, steps)

        def on_tile(members_and_episodes: tuple[Array, _Episode]) -> _Episode:
            members, episodes = members_and_episodes
            return lax.cond(
                highest(episodes.running),
                lambda: tiling.map_alike(play_all, (take(networks, members), episodes)),
                lambda: episodes,
            )

        if len(group) > tile:
            carry = take(carry, stable_order(~carry[1].running.any(axis=1)))
        played = lax.map(on_tile, in_tiles(carry))
        return (carry[0], jax.tree.map(lambda a: lax.collapse(a, 0, 2), played)), None

    episodes = jax.tree.map(lambda a: jnp.broadcast_to(a, (len(group), *a.shape)), first)
    (members, episodes), _ = lax.scan(phase, (jnp.arange(len(group)), episodes), phases)
    return episodes.total[stable_order(members)]


def _start(simulator: Simulator, memory: Array, key: Array) -> tuple[_Episode, Any]:
    """One episode's beginning, and its steps [phases, steps]."""
    keys = jax.random.split(key, 1 + simulator.max_steps)
    length = min(_PHASE_STEPS, simulator.max_steps)
    numbers = jnp.arange(-(-simulator.max_steps // length) * length).reshape(-1, length)
    steps = keys[1 + jnp.minimum(numbers, simulator.max_steps - 1)], numbers < simulator.max_steps
    return _Episode(*simulator.reset(keys[0]), memory, jnp.array(True), jnp.float32(0)), steps


def mean_returns(simulator: Simulator, population: Model, keys: Array) -> Array:
    """Each genome's mean return [P] over the episodes with these keys [E]."""
    memory, size = take(population, 0).initial_state(), len(population)
    first, phases = jax.vmap(lambda key: _start(simulator, memory, key), out_axes=(0, 1))(keys)

    def on_platform() -> Array:
        network = jax.eval_shape(lambda: take(population.genome, 0).fast_network())
        num_values = max(num_bytes(first), num_bytes(network) - num_bytes(network.genome)) // 4
        limit = tiling.tile_size(num_values)
        if is_on_cpu() and not tiling.lone_genomes.value:
            tile = tiling.WHOLE_VECTORS  # whatever the population; see `tiling.exact_tile_size`
        else:
            tile = tiling.equal_tiles(size, min(limit, max(1, _EPISODES_ON_A_CARD // len(keys))))
        group = tiling.equal_tiles(size, min(max(limit, tile), tiling.share_of_devices(size)))
        group += -group % tile

        def on_group(genomes: Model) -> Array:
            return _play_group(simulator, genomes, first, phases, tile)

        def on_all() -> Array:
            return tiling.map_population(on_group, population, group, full=True)

        return tiling.bounded(on_all, group * num_values)

    returns = by_platform(on_platform)
    # In order, since XLA's own sum would round differently in another shape.
    return lax.scan(
        lambda total, own: (total + own, None), jnp.zeros(size, jnp.float32), returns.T
    )[0] / len(keys)
