"""Balancing two poles on a cart, as in Stanley and Miikkulainen, "Evolving Neural Networks through
Augmenting Topologies"."""

import functools
import itertools
import math
from collections.abc import Generator
from typing import Any, ClassVar, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.core.platform import Form, highest, in_either_form
from neuroevo_jax.core.pytree import where
from neuroevo_jax.core.settings import Settings, choice
from neuroevo_jax.core.tiling import lone_genomes
from neuroevo_jax.genomes.network import Network
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Affine, Scaling
from neuroevo_jax.models.schema import Schema
from neuroevo_jax.native import library
from neuroevo_jax.problems.base import Problem, Scene
from neuroevo_jax.runtime.compiling import kernel

TRACK, MAX_ANGLE, MAX_FORCE = 2.4, math.radians(36), 10.0
HALF_LENGTHS, _MASSES, _CART_MASS = (0.5, 0.05), (0.1, 0.01), 1.0
_GRAVITY, _CART_FRICTION, _HINGE_FRICTION = -9.8, 5e-4, 2e-6
_SECONDS, _SUBSTEPS = 0.01, 2
GOAL, _SHORT, _CALM = 100_000, 1000, 100  # actions

_NAMES = "x", "speed", "long angle", "long spin", "short angle", "short spin"
_RANGES = 2 * TRACK, 2.0, 0.52, 2.0, 0.52, 2.0
START = 0.0, 0.0, math.radians(4), 0.0, 0.0, 0.0
# The further test's starts, and how many of them must be survived.
_SPREADS = 2.16, 1.35, math.radians(3.6), math.radians(8.6)
_STARTS = np.array(list(itertools.product([-0.9, -0.5, 0, 0.5, 0.9], repeat=4))) * _SPREADS
_MIN_SURVIVED = 200


def _rates(states: Array, force: Array) -> Array:
    state = jnp.unstack(states, axis=-1)
    push, poles = force - _CART_FRICTION * jnp.sign(state[1]), []
    inertia = jnp.full_like(force, _CART_MASS)
    for angle, spin, mass, length in zip(
        state[2::2], state[3::2], _MASSES, HALF_LENGTHS, strict=True
    ):
        sine, cosine = jnp.sin(angle), jnp.cos(angle)
        pull = _HINGE_FRICTION / (mass * length) * spin + _GRAVITY * sine
        push = push + mass * (length * spin * spin * sine + 0.75 * cosine * pull)
        inertia = inertia + mass * (1 - 0.75 * cosine * cosine)
        poles.append((spin, cosine, pull, length))
    acceleration = push / inertia
    rates = [state[1], acceleration]
    for spin, cosine, pull, length in poles:
        rates += [spin, -0.75 / length * (acceleration * cosine + pull)]
    return lax.optimization_barrier(jnp.stack(rates, axis=-1))


def _push_in_xla(form: Form, state: Array, force: Array) -> Array:
    def step(_: Array, start: Array) -> Array:
        first = _rates(start, force)
        second = _rates(start + _SECONDS / 2 * first, force)
        third = _rates(start + _SECONDS / 2 * second, force)
        fourth = _rates(start + _SECONDS * third, force)
        return start + _SECONDS / 6 * (first + 2 * second + 2 * third + fourth)

    return lax.fori_loop(0, _SUBSTEPS, step, state)


def _push_natively(state: Array, force: Array) -> Array:
    result = jax.ShapeDtypeStruct(state.shape, jnp.float32)
    return library.call("push_poles", result, (state, force), takes_batches=True)


def push(state: Array, force: Array) -> Array:
    """States [..., 6], in the order of `_NAMES`, after one action. See also poles.h."""
    chex.assert_shape(state, (*force.shape, len(_NAMES)))
    return in_either_form(_push_natively, _push_in_xla, state.astype("f4"), force.astype("f4"))


_compiled_push = kernel(push)


def _stands(state: Any) -> Any:
    place, long, short = (abs(state[..., column]) for column in (0, 2, 4))
    return (long <= MAX_ANGLE) & (short <= MAX_ANGLE) & (place <= TRACK)


def _picture(state: np.ndarray) -> np.ndarray:
    from PIL import Image, ImageDraw

    def pixel(x: float, y: float) -> tuple[float, float]:
        return 1200 / 2 + 200 * x, 280 - 200 * y

    image = Image.new("RGB", (1200, 340), "white")
    pen, place = ImageDraw.Draw(image), float(state[0])
    pen.line([pixel(-TRACK, -0.15), pixel(TRACK, -0.15)], "grey", 4)
    pen.rectangle([pixel(place - 0.2, 0), pixel(place + 0.2, -0.14)], "black")
    for angle, half, colour in zip(state[2::2], HALF_LENGTHS, ("#0072B2", "#D55E00"), strict=True):
        tip = pixel(place + 2 * half * math.sin(angle), 2 * half * math.cos(angle))
        pen.line([pixel(place, 0), tip], colour, 8)
    return np.asarray(image.reduce(2))


class _Trial(NamedTuple):
    time: Array
    state: Array
    memory: Array
    standing: Array
    survived: Array
    unrest: Array  # of the last `_CALM` states that it survived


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
        return len(_NAMES[self._seen]), 1

    @property
    def stationary(self) -> bool:
        return True

    @property
    def schema(self) -> Schema:
        return Schema(_NAMES[self._seen], ("force",), bounds=((-MAX_FORCE,), (MAX_FORCE,)))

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
            force = MAX_FORCE * jnp.tanh(outputs[..., 0]).astype(jnp.float32)
            state = push(trial.state, force)
            standing = trial.standing & (trial.time < limit) & _stands(state)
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

    def score(self, population: Model, key: Array, generation: Array, state: Any) -> Array:
        def fitness(network: Network, _: None) -> Array:
            if self.velocities:
                return self._balance(network, START, GOAL).survived.astype(jnp.float32)
            trial = self._balance(network, START, _SHORT)
            calm = jnp.where(trial.survived < _CALM, 0, 0.75 / trial.unrest.sum())
            return 0.1 * trial.survived / _SHORT + 0.9 * calm

        return population.map(fitness)

    def scenes(self, model: Model, seed: int) -> Generator[Scene, None, None]:
        network, state = model.plain(), np.array(START, np.float32)
        memory = network.initial_state()
        while _stands(state):
            yield Scene(_SUBSTEPS * _SECONDS, functools.partial(_picture, state))
            memory, outputs = network.step(memory, state[self._seen])
            state = np.asarray(_compiled_push(state, np.float32(MAX_FORCE * np.tanh(outputs[0]))))

    def solved(self, champion: Model, fitness: Array) -> Array:
        if self.velocities:
            return fitness >= GOAL

        def passes(network: Network, _: None) -> Array:
            # A limit of 0 skips a test that can no longer matter. Fitness is over 0.1 after 1,000.
            starts = np.pad(_STARTS, ((0, 0), (0, 2)))
            trials = self._balance(network, starts, _SHORT * (fitness > 0.1), _MIN_SURVIVED)
            is_robust = (trials.survived == _SHORT).sum() >= _MIN_SURVIVED
            return self._balance(network, START, GOAL * is_robust).survived == GOAL

        with lone_genomes(True):
            return champion[None].map(passes)[0]
