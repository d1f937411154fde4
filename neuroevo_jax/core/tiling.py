"""Sending populations and rows through a function in tiles, so that scratch memory is bounded."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from neuroevo_jax.core.platform import Form, by_platform, highest
from neuroevo_jax.core.pytree import take
from neuroevo_jax.core.selection import stable_order
from neuroevo_jax.core.tracing import jaxprs_in

# Values in a tile's largest scratch array: a megabyte or two of cache, or enough to fill a card.
TILE_VALUES = {"cpu": 400_000, "gpu": 2**27}
MAX_TILE_ROWS = 2048
WHOLE_VECTORS = 32

# Inside a `shard_map` over DEVICE_AXIS in which every device holds everything,
# `with spread_over(num_devices):` makes each device do its share of `map_population`'s tiles.
DEVICE_AXIS = "devices"
spread_over = jax.make_user_context(1)
# Inside `with lone_genomes(True):` a genome that is scored alone is not padded to a full tile.
lone_genomes = jax.make_user_context(False)


def tile_size(form: Form, values_per_genome: int) -> int:
    """How many genomes go in one tile."""
    return max(1, TILE_VALUES[form] // max(1, values_per_genome))


def exact_tile_size(total: int, jaxpr: Any) -> int:
    """A CPU tile in which each of `total` genomes gets the bits from `jaxpr` that it gets alone.

    XLA rounds differently in the odd lanes at a loop's end, so a tile is whole vectors or one
    genome. It may for another shape too. A chaotic task would tell, so a long one has one shape.
    """
    limit = tile_size("cpu", largest_array(jaxpr))
    if limit < WHOLE_VECTORS or _is_long(jaxpr):
        return next(size for size in (WHOLE_VECTORS, 16, 1) if size <= limit)
    size = equal_tiles(total, limit)
    return size + -size % WHOLE_VECTORS


def on_narrowest(
    function: Callable[..., Any], widths: Sequence[int], needed: Array, *operands: Any
) -> Any:
    """`function(width, *operands)` for the first of the rising `widths` that holds `needed`."""
    branches = [functools.partial(function, width) for width in widths]
    return lax.switch(sum(needed > width for width in widths[:-1]), branches, *operands)


def share_of_devices(total: int) -> int:
    """The tile for a kernel that needs no scratch: everything, or a few tiles for each device."""
    return total if spread_over.value == 1 else -(-total // (4 * spread_over.value))


def _divide(total: int, limit: int) -> tuple[int, int]:
    """The fewest equal tiles of at most `limit` that cover `total`: their number and size."""
    num_tiles = -(-total // limit)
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


def map_each(function: Callable[[Any], Any], items: Any) -> Any:
    """`vmap` in tiles that suit the scratch memory which `function` needs for one item."""
    single = jax.jit(lambda item: function(item))
    scratch = largest_array(single.trace(take(items, 0)).jaxpr)
    return by_platform(lambda form: map_tiles(jax.vmap(single), items, tile_size(form, scratch)))


def update_where(form: Form, mask: Array, function: Callable[[Any, Array], Any], items: Any) -> Any:
    """Replace the few items in `mask` [P] by `function(those items, their indices)`.

    They are picked out in tiles, which others fill up, so those must come out unchanged.
    """
    total = len(mask)
    size = max(16, total // 32) if form == "cpu" else max(4096, total // 8)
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


def tile_rows(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Cut x [rows, I] and y [rows, Y] into K tiles with their rows on the last axis.

    Returns x [K, I + 1, R] with a last row of ones for the bias, y [K, Y, R], and a mask [K, R]
    of the real rows. Padding repeats the last row, so it is valid for any loss.
    """
    num_rows = len(x)
    num_tiles, size = _divide(num_rows, MAX_TILE_ROWS)
    if size > 16:
        size += -size % 16  # whole vectors

    def cut(table: Array) -> Array:
        padded = jnp.pad(table, ((0, num_tiles * size - num_rows), (0, 0)), mode="edge")
        return padded.reshape(num_tiles, size, -1).transpose(0, 2, 1)

    real = jnp.arange(num_tiles * size).reshape(num_tiles, size) < num_rows
    return cut(jnp.pad(x, ((0, 0), (0, 1)), constant_values=1)), cut(y), real


def mean_row_loss(
    form: Form,
    forward: Callable[[Array], Array],
    loss: Callable[[Array, Array], Array],
    rows: tuple[Array, Array, Array],
) -> Array:
    """The mean loss [T] of a tile of genomes over `rows` from `tile_rows`.

    `forward` maps x [I + 1, R] to outputs [O, T, R]; `loss` maps one row's outputs and targets
    to a scalar.
    """
    all_losses = jax.vmap(jax.vmap(loss, in_axes=(1, 1)), in_axes=(1, None))

    def total(tile: tuple[Array, Array, Array]) -> Array:
        x, y, real = tile
        losses = all_losses(forward(x), y)
        if form == "cpu":  # XLA vectorises this product, but not a sum along the last axis
            return losses @ real.astype(losses.dtype)
        return jnp.where(real, losses, 0).sum(axis=-1)

    return lax.map(total, rows).sum(axis=0) / rows[2].sum(dtype=jnp.int32)


def _equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in(equation.params):
            yield from _equations(inner)


def _is_long(jaxpr: Any) -> bool:
    names = [equation.primitive.name for equation in _equations(jaxpr)]
    return len(names) > 300 or "scan" in names or "while" in names


def largest_array(jaxpr: Any) -> int:
    """The size of the largest array that a traced function makes."""
    results = (variable for equation in _equations(jaxpr) for variable in equation.outvars)
    return max([1, *(getattr(variable.aval, "size", 1) for variable in results)])
