"""Balancing two poles on a cart, as in Stanley and Miikkulainen, "Evolving Neural Networks through
Augmenting Topologies"."""

import functools
import itertools
import math
from collections.abc import Generator
from typing import Any, ClassVar, NamedTuple

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core.live import highest
from neuroevo_jax.core.pytree import where
from neuroevo_jax.core.settings import Settings, choice
from neuroevo_jax.core.tiling import lone_genomes, map_population, share_of_devices
from neuroevo_jax.genomes.native import packed
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.kernels.calls import Call, Run, shaped
from neuroevo_jax.kernels.choice import either
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Affine, Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.problems.base import Problem, Scene
from neuroevo_jax.problems.tasks import poles

GOAL, _SHORT, _CALM = 100_000, 1000, 100  # actions

_RANGES = 2 * poles.TRACK, 2.0, 0.52, 2.0, 0.52, 2.0
START = 0.0, 0.0, math.radians(4), 0.0, 0.0, 0.0
# The further test's starts, and how many of them must be survived.
_SPREADS = 2.16, 1.35, math.radians(3.6), math.radians(8.6)
_STARTS = np.array(list(itertools.product([-0.9, -0.5, 0, 0.5, 0.9], repeat=4))) * _SPREADS
_MIN_SURVIVED = 200


class _Trial(NamedTuple):
    time: Array
    state: Array
    memory: Array
    standing: Array
    survived: Array
    unrest: Array  # of the last `_CALM` states that it survived


def _balance_natively(starts: Any, run: Run, models: Model, limit: Array) -> tuple[Array, Array]:
    """`DoublePole._trials`, each of them whole in one call; see poles.h."""
    num_inputs, known = models.genome.arity[0], models.scaling.inputs
    scaling = (known.offset, known.scale) if known else ([0] * num_inputs, [1] * num_inputs)
    task = *np.array(scaling, np.float32), jnp.int32(limit), np.array(starts, np.float32)
    chex.assert_shape(task, [(num_inputs,), (num_inputs,), (), (None, len(START))])

    def on_tile(genomes: Any) -> tuple[Array, Array]:
        results = [shaped(len(genomes), len(starts), dtype=each) for each in ("int32", "float32")]
        survived, unrest = run(
            Call("balance", packed(run, genomes), task, results, (), (len(starts),))
        )
        return survived, unrest

    return map_population(on_tile, models.genome, share_of_devices(len(models)))


class DoublePole(Settings, Problem):
    """Keep a long and a short pole upright on a cart. A run stops once the task is solved.

    Models take the raw state, in metres, radians and seconds, and `act` gives newtons. The long
    pole starts at 4 degrees. A trial fails past 2.4 m or 36 degrees.

    Attributes:
        velocities: If true, the inputs are the cart's and each pole's place and speed, fitness is
            the actions survived, and 100,000 solve it. If false, they are the three places alone,
            so the network must be recurrent. Fitness is then Gruau's, which rewards calm. To solve
            it, a generation's best must last 100,000 actions, and 1,000 from 200 of 625 starts.
    """

    velocities: bool = choice(True)
    has_dead_ends: ClassVar[bool] = True

    @property
    def _seen(self) -> slice:
        return slice(None, None, 1 if self.velocities else 2)

    @property
    def arity(self) -> tuple[int, int]:
        return len(poles.NAMES[self._seen]), 1

    @property
    def stationary(self) -> bool:
        return True

    @property
    def schema(self) -> Schema:
        return Schema(
            poles.NAMES[self._seen], ("force",), bounds=((-poles.MAX_FORCE,), (poles.MAX_FORCE,))
        )

    def fit_scaling(self) -> Scaling:
        return Scaling(Affine((0.0,) * self.arity[0], _RANGES[self._seen]))

    def _balance(self, network: Network, start: Any, limit: Any, fewest: int = 1) -> _Trial:
        """Trials from `start` [..., 6], until `limit` or until fewer than `fewest` are left."""
        state, shape = jnp.asarray(start, jnp.float32), np.shape(start)[:-1]
        keeps_unrest = not self.velocities and not shape

        def goes_on(trial: _Trial) -> Array:
            return highest((trial.time < limit) & (trial.standing.sum() >= fewest))

        def act(trial: _Trial) -> _Trial:
            memory, outputs = network.step(trial.memory, trial.state[..., self._seen])
            force = poles.MAX_FORCE * jnp.tanh(outputs[..., 0]).astype(jnp.float32)
            state = poles.push(trial.state, force)
            standing = trial.standing & (trial.time < limit) & poles.stands(state)
            unrest, row = trial.unrest, trial.time % _CALM
            if keeps_unrest:
                latest = jnp.where(standing, jnp.abs(state[:4]).sum(), unrest[row])
                unrest = lax.dynamic_update_index_in_dim(unrest, latest, row, 0)
            state = where(standing, state, trial.state)
            return _Trial(
                trial.time + 1, state, memory, standing, trial.survived + standing, unrest
            )

        first = _Trial(
            time=jnp.int32(0),
            state=state,
            memory=network.initial_state(shape),
            standing=jnp.ones(shape, bool),
            survived=jnp.zeros(shape, jnp.int32),
            unrest=jnp.zeros(_CALM * keeps_unrest, jnp.float32),
        )
        return lax.while_loop(goes_on, act, first)

    def _trials(self, models: Model, starts: Any, limit: Any, fewest: int = 1) -> Any:
        """The actions [P, R] survived from `starts` [R, 6], and for a lone start the unrest."""
        models.genome.matching(*self.arity)

        def plainly(models: Model, limit: Array) -> Any:
            def play(network: Network, _: None) -> tuple[Array, Array]:
                trial = self._balance(network, np.squeeze(starts), limit, fewest)
                return trial.survived.reshape(-1), jnp.full(len(starts), trial.unrest.sum())

            return models.map(play)

        if not models.genome.has_native_network or models.scaling.outputs:
            return plainly(models, limit)
        natively, shape = functools.partial(_balance_natively, starts), models.genome.network_shape
        return either("balance", natively, plainly, models, limit, shape=shape)

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        survived, unrest = self._trials(population, [START], GOAL if self.velocities else _SHORT)
        if self.velocities:
            return survived[:, 0].astype(jnp.float32)
        calm = jnp.where(survived < _CALM, 0, 0.75 / unrest)
        return (0.1 * survived / _SHORT + 0.9 * calm)[:, 0]

    def scenes(self, model: Model, seed: int) -> Generator[Scene, None, None]:
        network, state = model.plain(), np.array(START, np.float32)
        memory = network.initial_state()
        while poles.stands(state):
            yield Scene(poles.SECONDS_OF_AN_ACTION, functools.partial(poles.picture, state))
            memory, outputs = network.step(memory, state[self._seen])
            force = np.float32(poles.MAX_FORCE * np.tanh(outputs[0]))
            state = np.asarray(poles.compiled_push(state, force))

    def solved(self, champion: Model, fitness: Array) -> Array:
        if self.velocities:
            return fitness >= GOAL
        one, starts = champion[None], np.pad(_STARTS, ((0, 0), (0, 2)))
        # A limit of 0 skips a test that can no longer matter. Fitness is over 0.1 after 1,000.
        with lone_genomes(True):
            survived, _ = self._trials(one, starts, _SHORT * (fitness > 0.1), _MIN_SURVIVED)
            is_robust = (survived == _SHORT).sum() >= _MIN_SURVIVED
            return self._trials(one, [START], GOAL * is_robust)[0][0, 0] == GOAL
