"""A scaling for a control task, from what is seen in random play."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from neuroevo_jax.models.scaling import Affine, Scaling
from neuroevo_jax.models.spaces import flat_observation
from neuroevo_jax.problems.environments.episodes import Simulator

NUM_EPISODES, MAX_STEPS = 16, 256
# Each step keeps this share of the last one's outputs. Actions that never last move nothing far.
PERSISTENCE = 0.9
# No input that was seen is scaled to more than this, however rare it was.
_MAX_DEVIATIONS = 4


def drift(outputs: Any, noise: Any) -> Any:
    """The next outputs of random play, from standard normal `noise`."""
    return PERSISTENCE * outputs + (1 - PERSISTENCE**2) ** 0.5 * noise


def random_play(simulator: Simulator, arity: tuple[int, int]) -> tuple[Array, Array]:
    """Inputs [episodes, steps, I] that are the same in every call, and a mask of those played."""

    def step(carry: tuple[Any, ...], key: Array) -> tuple[tuple[Any, ...], tuple[Array, Array]]:
        observation, state, outputs, running = carry
        noise_key, step_key = jax.random.split(key)
        outputs = drift(outputs, jax.random.normal(noise_key, outputs.shape, outputs.dtype))
        after = simulator.act(step_key, state, outputs)
        seen = flat_observation(observation, arity[0], ()).astype(jnp.float32), running
        return (after.observation, after.state, outputs, running & ~after.ended.reshape(())), seen

    def play(key: Array) -> tuple[Array, Array]:
        keys = jax.random.split(key, 1 + min(simulator.max_steps, MAX_STEPS))
        start = *simulator.reset(keys[0]), jnp.zeros(arity[1], jnp.float32), jnp.array(True)
        return lax.scan(step, start, keys[1:])[1]

    return jax.vmap(play)(jax.random.split(jax.random.key(0), NUM_EPISODES))


def scaling_for(inputs: np.ndarray, played: np.ndarray) -> Scaling:
    """About the map that standardises the `played` ones of `inputs` [..., I]."""
    rows = inputs[played & np.isfinite(inputs).all(axis=-1)].astype(np.float64)
    if not len(rows):
        return Scaling()
    # An input that swings about zero keeps its zero, so that a symmetric task stays symmetric.
    mean = rows.mean(axis=0)
    offset = np.where(np.abs(mean) > rows.std(axis=0), mean, 0)
    gaps = np.abs(rows - offset)
    scale = np.maximum(np.sqrt((gaps**2).mean(axis=0)), gaps.max(axis=0) / _MAX_DEVIATIONS)
    scale = np.where(np.ptp(rows, axis=0) > 0, scale, np.maximum(np.abs(offset), 1))
    return Scaling(Affine(tuple(offset.tolist()), tuple(scale.tolist())))
