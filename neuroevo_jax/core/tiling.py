"""Sending populations and rows through a function in tiles, so that scratch memory is bounded."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.live import highest
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.selection import stable_order
from neuroevo_jax.core.tracing import equations
from neuroevo_jax.kernels.choice import by_platform, is_on_cpu
from neuroevo_jax.kernels.derivatives import with_derivatives_of

T = TypeVar("T")

# Values in a tile's largest scratch array: a megabyte or two of cache, or enough to fill a card.
TILE_VALUES = {"cpu": 400_000, "gpu": 2**27}
WHOLE_VECTORS = 32

# Inside a `shard_map` over DEVICE_AXIS in which every device holds everything,
# `with spread_over(num_devices):` makes each device do its share of `map_population`'s tiles.
DEVICE_AXIS = "devices"
spread_over = jax.make_user_context(1)
# Inside `with lone_genomes(True):` a genome that is scored alone is not padded to a full tile.
lone_genomes = jax.make_user_context(False)


def tile_size(values_per_genome: int) -> int:
    """How many genomes go in one tile. Only inside `by_platform`."""
    return max(1, TILE_VALUES["cpu" if is_on_cpu() else "gpu"] // max(1, values_per_genome))


def exact_tile_size(total: int, jaxpr: Any) -> int:
    """A CPU tile in which each of `total` genomes gets the bits from `jaxpr` that it gets alone.

    XLA rounds differently in the odd lanes at a loop's end, so a tile is whole vectors or one
    genome. It may for another shape too. A chaotic task would tell, so a long one has one shape.
    """
    limit = tile_size(largest_array(jaxpr))
    if limit < WHOLE_VECTORS or _is_long(jaxpr):
        return next(size for size in (WHOLE_VECTORS, 16, 1) if size <= limit)
    size = equal_tiles(total, limit)
    return size + -size % WHOLE_VECTORS


def share_of_devices(total: int) -> int:
    """The tile for a kernel that needs no scratch: everything, or a few tiles for each device."""
    return total if spread_over.value == 1 else -(-total // (4 * spread_over.value))


def _divide(total: int, limit: int) -> tuple[int, int]:
    """The fewest equal tiles of at most `limit` that cover `total`: their number and size."""
    num_tiles = max(1, -(-total // limit))
    return num_tiles, -(-total // num_tiles)


def equal_tiles(total: int, limit: int) -> int:
    """The size of the fewest equal tiles of at most `limit` that cover `total`."""
    return _divide(total, limit)[1]


def _map_on_devices(function: Callable[[Array], Any], tiles: Array, num_devices: int) -> Any:
    """`lax.map` across devices. Tiles keep their shape, so results keep their bits."""
    if num_devices == 1:
        return lax.map(function, tiles)
    # Dealt like cards, because neighbouring tiles cost about the same.
    own = jnp.arange(0, len(tiles), num_devices) + lax.axis_index(DEVICE_AXIS)
    results = lax.map(function, tiles[jnp.minimum(own, len(tiles) - 1)])
    results = lax.all_gather(results, DEVICE_AXIS, axis=1)
    return jax.tree.map(lambda a: lax.collapse(a, 0, 2)[: len(tiles)], results)


def map_tiles(
    function: Callable[[Any], Any],
    items: Any,
    max_tile: int,
    order: Array | None = None,
    num_devices: int = 1,
    full: bool = False,
) -> Any:
    """Apply `function` to tiles of the leading axis of `items`, and join the results.

    `order` decides which items share a tile. Results come back in the items' own order. With
    `full`, every tile has `max_tile` items, however few there are.
    """
    total = len(jax.tree.leaves(items)[0])
    num_tiles, size = _divide(total, max_tile)
    size = max_tile if full else size
    if size == total:
        return function(items)
    items = jax.tree.map(jnp.asarray, items)  # NumPy's arrays take no traced index
    index = jnp.minimum(jnp.arange(num_tiles * size), total - 1)
    tiles = (index if order is None else order[index]).reshape(num_tiles, size)

    def on_tile(tile: Array) -> Any:
        chosen = take(items, tile)
        # Or XLA would see that the tile holds copies of one item, and compute just that one.
        return function(lax.optimization_barrier(chosen) if total == 1 else chosen)

    def restore(results: Array) -> Array:
        results = lax.collapse(results, 0, 2)[:total]
        if order is None:
            return results
        return jnp.zeros_like(results).at[order].set(results, unique_indices=True)

    return jax.tree.map(restore, _map_on_devices(on_tile, tiles, num_devices))


def map_population(
    function: Callable[[Any], Any],
    items: Any,
    max_tile: int,
    order: Array | None = None,
    full: bool = False,
) -> Any:
    """`map_tiles` for evaluation, which is the part of a run worth spreading over devices."""
    num_devices = spread_over.value
    with spread_over(1):
        return map_tiles(function, items, max_tile, order, num_devices, full)


def _a_few_at_a_time(function: Callable[..., list[Array]], room: int) -> Callable[..., list[Array]]:
    """`function` of arrays, of which a `vmap` makes at most `room` calls side by side."""
    limited = jax.custom_batching.custom_vmap(function)

    @limited.def_vmap
    def batch(size: int, is_batched: list[bool], *arrays: Array) -> Any:
        few = max(1, equal_tiles(size, room))
        axes = [0 if has_it else None for has_it in is_batched]

        def in_turn(*arrays: Array) -> list[Array]:
            def on_tile(own: list[Any]) -> list[Array]:
                given = (a if mine is None else mine for a, mine in zip(arrays, own, strict=True))
                return jax.vmap(function, axes)(*given)

            batched = [a if has_it else None for a, has_it in zip(arrays, is_batched, strict=True)]
            return map_tiles(on_tile, batched, few)

        results = _a_few_at_a_time(in_turn, room // few)(*arrays)
        return results, [True] * len(results)

    return limited


def bounded(function: Callable[[], T], num_values: int) -> T:
    """`function()`, whose scratch has so many values. Only inside `by_platform`.

    On a card, the runs or islands of any `vmap` around it then share one tile's memory.
    """
    if is_on_cpu():  # whose tiles are small, and whose runs are not stacked
        return function()
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()

    def replay(*constants: Array) -> list[Array]:
        return jax.core.eval_jaxpr(traced.jaxpr, constants)

    limited = with_derivatives_of(replay, _a_few_at_a_time(replay, tile_size(num_values)))
    results = limited(*map(jnp.asarray, traced.consts))
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def in_tiles(
    function: Callable[[Any], Any],
    items: Any,
    num_values: int,
    order: Array | None = None,
    *,
    is_spread: bool = False,
    min_tile: int = 1,
) -> Any:
    """`map_tiles`, or `map_population` if it `is_spread`, for items with so much scratch each."""

    def on_platform() -> Any:
        size = min(max(min_tile, tile_size(num_values)), len(jax.tree.leaves(items)[0]))
        mapping = map_population if is_spread else map_tiles
        return bounded(lambda: mapping(function, items, size, order), size * num_values)

    return by_platform(on_platform)


def map_each(function: Callable[[Any], Any], items: Any) -> Any:
    """`vmap` in tiles that suit the scratch memory which `function` needs for one item."""
    single = jax.jit(lambda item: function(item))
    return in_tiles(jax.vmap(single), items, largest_array(single.trace(take(items, 0)).jaxpr))


def map_alike(
    function: Callable[..., Any], items: tuple[Any, ...], order: Array | None = None
) -> Any:
    """`function(*item)` for a population's `items`. Only inside `by_platform`.

    On a CPU each genome gets the bits that it would get alone.
    """
    single = jax.jit(lambda item: function(*item))
    jaxpr = single.trace(take(items, 0)).jaxpr
    if not is_on_cpu() or lone_genomes.value:
        return in_tiles(jax.vmap(single), items, largest_array(jaxpr), order, is_spread=True)
    size = exact_tile_size(len(jax.tree.leaves(items)[0]), jaxpr)
    return map_population(jax.vmap(single), items, size, order, full=True)


def update_where(mask: Array, function: Callable[[Any, Array], Any], items: Any) -> Any:
    """Replace the few items in `mask` [P] by `function(those items, their indices)`.

    They are picked out in tiles, which others fill up, so those must come out unchanged.
    """
    return by_platform(lambda: _update_where(mask, function, items))


def _update_where(mask: Array, function: Callable[[Any, Array], Any], items: Any) -> Any:
    total = len(mask)
    size = max(16, total // 32) if is_on_cpu() else max(4096, total // 8)
    if size >= total:
        return function(items, jnp.arange(total))
    order = stable_order(~mask)
    index = jnp.concatenate([order, total + jnp.arange(size, dtype=order.dtype)])

    def update(tile: Array, items: Any) -> Any:
        rows = lax.dynamic_slice_in_dim(index, tile * size, size)
        return jax.tree.map(
            lambda old, new: old.at[rows].set(new, mode="drop", unique_indices=True),
            items,
            function(take(items, rows), rows),
        )

    return lax.fori_loop(0, -(-highest(mask.sum(dtype=jnp.int32)) // size), update, items)


def _is_long(jaxpr: Any) -> bool:
    names = [equation.primitive.name for equation in equations(jaxpr)]
    return len(names) > 300 or "scan" in names or "while" in names


def largest_array(jaxpr: Any) -> int:
    """The size of the largest array that a traced function makes."""
    results = (variable for equation in equations(jaxpr) for variable in equation.outvars)
    return max([1, *(getattr(variable.aval, "size", 1) for variable in results)])
