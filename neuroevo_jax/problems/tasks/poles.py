"""The physics of two poles on a cart, and a picture of them."""

import math
from typing import Any

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.kernels.calls import Call, Run, shaped
from neuroevo_jax.kernels.choice import either
from neuroevo_jax.runtime.compiling import kernel

NAMES = "x", "speed", "long angle", "long spin", "short angle", "short spin"
TRACK, MAX_ANGLE, MAX_FORCE = 2.4, math.radians(36), 10.0
HALF_LENGTHS, _MASSES, _CART_MASS = (0.5, 0.05), (0.1, 0.01), 1.0
_GRAVITY, _CART_FRICTION, _HINGE_FRICTION = -9.8, 5e-4, 2e-6
_SECONDS, _SUBSTEPS = 0.01, 2
SECONDS_OF_AN_ACTION = _SUBSTEPS * _SECONDS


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


def _push_plainly(state: Array, force: Array) -> Array:
    def step(_: Array, start: Array) -> Array:
        first = _rates(start, force)
        second = _rates(start + _SECONDS / 2 * first, force)
        third = _rates(start + _SECONDS / 2 * second, force)
        fourth = _rates(start + _SECONDS * third, force)
        return start + _SECONDS / 6 * (first + 2 * second + 2 * third + fourth)

    return lax.fori_loop(0, _SUBSTEPS, step, state)


def _push_natively(run: Run, state: Array, force: Array) -> Array:
    return run(Call("push_poles", None, (state, force), [shaped(*state.shape)]))[0]


def push(state: Array, force: Array) -> Array:
    """States [..., 6], in the order of `NAMES`, after one action. See also poles.h."""
    chex.assert_shape(state, (*force.shape, len(NAMES)))
    return either(
        "push_poles", _push_natively, _push_plainly, state.astype("f4"), force.astype("f4")
    )


compiled_push = kernel(push)


def stands(state: Any) -> Any:
    place, long, short = (abs(state[..., column]) for column in (0, 2, 4))
    return (long <= MAX_ANGLE) & (short <= MAX_ANGLE) & (place <= TRACK)


def picture(state: np.ndarray) -> np.ndarray:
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
