"""Where float64 numbers meet JAX's float32: keeping what matters, or refusing."""

import warnings
from typing import Any

import jax
import numpy as np

from neuroevo_jax.core.pytree import is_traced

# Rounding matters once it exceeds this share of the values' spread.
TOLERANCE = 1e-3
# Below this size, float32 rounds by less than TOLERANCE.
LARGE = 2.0**14
_LAST_DENORMAL = 2**23 - 1


def default_float() -> np.dtype:
    """float32, or float64 where `jax_enable_x64` is on. Fitness has this type."""
    return np.dtype(np.float64 if jax.enable_x64.value else np.float32)


def full_products() -> Any:
    """A context in which `@` is float32 on a card too, unless the user has chosen a precision.

    The default there, TF32, moves a fitness in its third digit.
    """
    return jax.default_matmul_precision(jax.default_matmul_precision.value or "highest")


def too_fine(name: str, remedy: str) -> ValueError:
    """The error for numbers that float32 would spoil."""
    return ValueError(
        f"{name} are so large for their spread, as timestamps are, that float32 would round "
        f"their differences away; {remedy}"
    )


def check_survives_float32(name: str, values: Any, remedy: str) -> None:
    """Refuse float64 numbers that rounding to float32 would spoil: a column of them, or one."""
    if not isinstance(values, np.ndarray | float) or np.result_type(values) != np.float64:
        return
    table = np.reshape(
        values, (-1, np.shape(values)[-1] if np.ndim(values) > 1 and np.size(values) else 1)
    )
    if not (np.abs(table) > LARGE).any():
        return
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        table = np.where(np.isfinite(table.astype(np.float32)), table, np.nan)
        rounding = np.nanmax(np.abs(table - table.astype(np.float32)), axis=0)
        spread = np.nanstd(table - np.nanmin(table, axis=0), axis=0)
        spoilt = (spread > 0) & (rounding > TOLERANCE * np.maximum(spread, 1))
    if table.size == 1:  # it has no spread, so it counts if it loses units that were written out
        spoilt = (rounding >= 0.5) & (float(str(np.float32(table.item()))) != table.item())
    if spoilt.any():
        raise too_fine(f"the values of {name}", remedy)


def check_survives_jax(name: str, tree: Any) -> None:
    """Refuse NumPy arrays that JAX would spoil by narrowing them to 32 bits."""
    if jax.enable_x64.value:
        return
    remedy = "subtract an offset from them first, or turn on jax_enable_x64"
    for path, leaf in jax.tree.leaves_with_path(tree):
        place = name + jax.tree_util.keystr(path)
        check_survives_float32(place, leaf, remedy)
        is_wide = isinstance(leaf, np.ndarray) and leaf.dtype == np.int64
        if is_wide and (leaf != leaf.astype(np.int32)).any():
            raise ValueError(f"the values of {place} do not fit int32 or float32; {remedy}")


def _is_coarse(fitness: np.ndarray) -> bool:
    """Whether float32 has few steps between the middle values of float64 `fitness`."""
    distinct = np.unique(fitness[np.isfinite(fitness)])
    if len(distinct) < 2:
        return False
    low, high = np.quantile(distinct, [0.25, 0.75])
    return bool(max(abs(low), abs(high)) * 2.0**-24 > TOLERANCE * (high - low))


def _rounded_in_order(fitness: np.ndarray) -> np.ndarray:
    """`fitness` as float32, with values that would merge moved down to the next floats."""
    if (fitness[np.isfinite(fitness)] > np.finfo(np.float32).max / 2).any():
        raise ValueError("fitness is too large for float32; scale it, or turn on jax_enable_x64")
    with np.errstate(over="ignore"):  # a vast penalty becomes -inf, and still ranks last
        rounded = fitness.astype(np.float32)
    finite = np.isfinite(rounded)
    levels, level_of = np.unique(fitness[finite], return_inverse=True)
    # Floats are numbered in order, without the denormal ones, which XLA takes for zero.
    sizes = np.abs(levels).astype(np.float32).view(np.int32).astype(np.int64)
    numbers = np.sign(levels).astype(np.int64) * np.maximum(sizes - _LAST_DENORMAL, 0)
    place = np.arange(len(levels))
    numbers = np.minimum.accumulate((numbers - place)[::-1])[::-1] + place
    sizes = (np.abs(numbers) + _LAST_DENORMAL).astype(np.int32)
    rounded[finite] = (np.sign(numbers) * sizes.view(np.float32))[level_of]
    return rounded


def narrowed_fitness(fitness: Any, may_shift: bool = False) -> Any:
    """Where JAX has only float32, float64 fitness from the host as float32 in the same order.

    If it `may_shift`, fitness with a large offset is measured from its best instead of refused.
    """
    if is_traced(fitness) or jax.enable_x64.value or getattr(fitness, "dtype", 0) == "float32":
        return fitness
    exact = np.asarray(fitness, np.float64)
    if _is_coarse(exact):
        best = exact[np.isfinite(exact)].max()
        if may_shift:
            exact = exact - best
        elif abs(best) > 2**24:  # where float32 loses whole units
            remedy = "subtract a constant from them, or turn on jax_enable_x64"
            raise too_fine("the values of fitness", remedy)
    return _rounded_in_order(exact.ravel()).reshape(exact.shape)
