"""Extensions as another package would write them: with public names only."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import neuroevo_jax as ne
from neuroevo_jax.core.settings import count, number


class SearchState(NamedTuple):
    centre: Any
    optimizer: Any
    noise: Any
    key: Any


class EvolutionStrategy(ne.Algorithm):
    """Gradient ascent on a Gaussian's centre. It has optax state, a key and no species."""

    width: int = count(3)
    deviation: float = number(0.1)
    optimizer: Any = ne.static(optax.adam(0.05))

    def first_state(self, key, arity, start):
        centre_key, noise_key = jax.random.split(key)
        centre = 0.3 * jax.random.normal(centre_key, (sum(arity) + 1, self.width))
        noise = jax.random.normal(noise_key, (self.population_size, *centre.shape))
        return SearchState(centre, self.optimizer.init(centre), noise, noise_key)

    def ask(self, state):
        widths = jnp.full(self.population_size, self.width)
        return ne.MatrixGenome(state.centre + self.deviation * state.noise, widths)

    def next_state(self, key, state, fitness):
        ranks = fitness.argsort().argsort() / (len(fitness) - 1) - 0.5
        gradient = -jnp.tensordot(ranks, state.noise, 1) / len(fitness)
        change, optimizer = self.optimizer.update(gradient, state.optimizer)
        own_key = jax.random.fold_in(state.key, 1)
        noise = jax.random.normal(own_key, state.noise.shape)
        info = ne.Info(metrics={"step_length": jnp.linalg.norm(change)})
        return SearchState(state.centre + change, optimizer, noise, own_key), info


class SineNetwork(ne.Network):
    def step(self, state, x):
        weights = self.genome.weights
        live = jnp.arange(len(weights)) < self.genome.num_hidden
        hidden = jnp.sin(x @ weights[:, :-2].T + weights[:, -2])
        return state, hidden @ jnp.where(live, weights[:, -1], 0)[:, None]


class SineGenome(ne.Genome, tag="third-party-sines"):
    """A sum of sine waves. A row has a wave's frequencies, its phase and its amplitude."""

    weights: jax.Array
    num_hidden: jax.Array

    @property
    def arity(self):
        return self.weights.shape[-1] - 2, 1

    @property
    def max_hidden(self):
        return self.weights.shape[-2]

    @property
    def enabled(self):
        live = jnp.arange(self.max_hidden) < self.num_hidden[..., None]
        return jnp.broadcast_to(live[..., None], self.weights.shape)

    def network(self):
        return SineNetwork(self)

    def wiring(self):
        rows, first = np.asarray(self.weights)[: int(self.num_hidden)], self.arity[0] + 1
        weights = np.zeros((first + len(rows) + 1,) * 2)
        weights[first:-1, :first], weights[-1, first:-1] = rows[:, :-1], rows[:, -1]
        return ne.Wiring(weights, "sin", "identity")


def random_sines(key, num_inputs, num_outputs):
    weight_key, size_key = jax.random.split(key)
    weights = 0.5 * jax.random.normal(weight_key, (3, num_inputs + 2))
    return SineGenome(weights, jax.random.randint(size_key, (), 1, 4))


def mix_waves(key, parent, mate):
    from_mate = jax.random.bernoulli(key, shape=(parent.max_hidden, 1))
    return parent.replace(weights=jnp.where(from_mate, mate.weights, parent.weights))


def jitter(key, genome):
    noise = 0.05 * jax.random.normal(key, genome.weights.shape)
    return genome.with_weights(genome.weights + noise * genome.enabled)


SINES = ne.Operators(
    first_fn=random_sines,
    cross_fn=mix_waves,
    mutate_fn=jitter,
    distance_fn=lambda a, b: jnp.abs(a.weights - b.weights).mean(),
)


class Chase(ne.Problem):
    """A goal that starts at a random place, wanders, and flees when a network gets near."""

    arity = (1, 1)

    def init(self, key):
        return {"goal": jax.random.uniform(key), "escapes": jnp.int32(0)}

    def advance(self, state, key, generation):
        return state | {"goal": state["goal"] + 0.01 * jax.random.normal(key)}

    def redraw(self, state, key, generation):
        return state

    def score(self, population, key, generation, state):
        places = population.map(lambda network, _: network(jnp.ones(1)))
        return ne.Evaluation(-jnp.abs(places[:, 0] - state["goal"]), behaviour=places)

    def observe(self, state, fitness, generation):
        caught = fitness.max() > -0.02
        escapes = state["escapes"] + caught
        return {"goal": state["goal"] + 0.1 * caught, "escapes": escapes}, {"escapes": escapes}


class Tiled(ne.Decoder, tag="third-party-tiled"):
    """A code with one input draws a hidden layer: its output at each place is that weight."""

    width: int = count(2)

    def code_arity(self, arity):
        return 1, 1

    def decode(self, code, arity):
        shape = sum(arity) + 1, self.width
        places = jnp.linspace(-3, 3, shape[0] * shape[1])[:, None]
        return ne.MatrixGenome(code.network()(places).reshape(shape), self.width, arity[1])
