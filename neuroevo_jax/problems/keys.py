"""Where every random key of a run comes from: its seed, the generation and the purpose."""

import enum
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from neuroevo_jax.core.settings import check_choice

# Who shares a key: nobody, the genomes of a generation, or every generation of a run.
KeyScope = Literal["genome", "generation", "run"]


class Purpose(enum.IntEnum):
    """Each has a stream of keys to itself."""

    PROBLEM = 0
    ALGORITHM = 1
    TEST = 2
    CHOOSING = 3  # among finalists
    CONFIRMING = 4  # that a target is reached
    FRESH = 5
    TESTING = 6  # the winner


def check_key_scope(scope: Any) -> KeyScope:
    """One that a user may choose for a fitness function."""
    return check_choice("key_scope", scope, ("genome", "generation"))


def seed_data(seed: Any) -> Any:
    """The data [..., 2] of `jax.random.key(seed)`, with all 64 bits."""
    return np.stack(np.divmod(np.int64(seed), 2**32), axis=-1).astype(np.uint32)


def key_for(purpose: Any, seed: Array, generation: Any, scope: KeyScope = "generation") -> Array:
    """A generation's key. Generation 0 starts a run."""
    run_key = jax.random.wrap_key_data(seed, impl="threefry2x32")
    generation_key = jax.random.fold_in(run_key, 0 if scope == "run" else generation)
    return jax.random.fold_in(generation_key, jnp.asarray(purpose, jnp.uint32))


def genome_keys(scope: KeyScope, key: Array, index: Any) -> Array:
    """The key of the genome or genomes at `index`, from their generation's."""
    if scope != "genome":
        return key
    fold = jax.vmap(jax.random.fold_in, (None, 0)) if jnp.ndim(index) else jax.random.fold_in
    return fold(key, index)
