"""What lets a CPU's kernels write a generation over the one before.

A population is mostly padding. A kernel that writes into an old one need only clear what was live
there, so its time does not depend on the capacities.
"""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from neuroevo_jax.kernels import choice
from neuroevo_jax.kernels.calls import Call, Run, shaped

T = TypeVar("T")

# Inside `with tidy_genomes(True):` every genome is known to have zeros as padding.
tidy_genomes = jax.make_user_context(False)


def runner() -> Run | None:
    """What runs kernels in place, if they may be."""
    return choice.runner("refill") if tidy_genomes.value and choice.forced_form.value else None


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)


def fenced(run: Run, values: T, after: Any = ()) -> T:
    """`values`, which XLA takes to be made anew here, from the arrays in `after` too.

    It then fuses nothing across this point, and has computed those arrays before it. XLA drops its
    own barriers before it decides what to copy.
    """
    leaves, structure = jax.tree.flatten(values)
    # A kernel cannot take keys, and fusing them changes no bit.
    places = [n for n, leaf in enumerate(leaves) if not _is_key(leaf)]
    arrays = [jnp.asarray(leaves[place]) for place in places]
    results = [shaped(*array.shape, dtype=array.dtype) for array in arrays]
    call = Call("fence", None, arrays + jax.tree.leaves(after), results, num_in_place=len(arrays))
    made = dict(zip(places, run(call), strict=True))
    return jax.tree.unflatten(structure, [made.get(n, leaf) for n, leaf in enumerate(leaves)])


def after_reading(values: T, arrays: Any) -> T:
    """`values`, once the `arrays` have been read out of a population that is to be written over.

    Without that order, XLA would copy the population first.
    """
    return values if (run := runner()) is None else fenced(run, values, arrays)
