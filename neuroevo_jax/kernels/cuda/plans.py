"""How each call is divided among a card's threads, and the scratch memory that this takes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array

from neuroevo_jax.kernels.calls import Call, Packet, Shape, pack, packed_shapes, shaped
from neuroevo_jax.kernels.cuda.launching import Launch, Target, launched

# A thread keeps its network's values in local memory, which the driver sets aside for every thread
# that the card can hold: 2 GB of an H100 at this size.
_MAX_LOCAL_VALUES = 2048
_ROWS = 4  # to a lane; 2 and 8 were slower
_MIN_CHUNK, _MAX_CHUNKS = 4096, 256  # of rows
_MIN_WARPS = 4096
_SHARED_BYTES, _ENTRY_BYTES, _REPRESENTATIVE_BYTES = 2**15, 8, 32
_MAX_WARPS_WITH_SCRATCH = 1024


def _grid(num_threads: int, block: int = 128) -> tuple[int, int]:
    return max(1, -(-num_threads // block)), block


def _warps(num_warps: int) -> tuple[int, int]:
    return _grid(32 * num_warps)


def _spread(num_items: int, block: int = 128) -> tuple[int, tuple[int, int]]:
    """The items of a warp, and the grid; see `SpreadItem` in reader.h."""
    per_warp = min(max(num_items // _MIN_WARPS, 1), 32)
    return per_warp, _grid(32 * -(-num_items // per_warp), block)


def _words(*shape: int) -> Any:
    return shaped(*shape, dtype=jnp.int32)


def _power_of_two_over(number: int) -> int:
    return 1 << max(number, 15).bit_length()


def _packet(call: Call) -> Packet:
    assert call.packet is not None
    return call.packet


def _num_values(shape: Shape) -> int:
    return shape.max_hidden + 2 * shape.num_outputs


def takes(shape: Shape) -> bool:
    """Whether a card's forward passes have room for networks of this shape."""
    return _num_values(shape) <= _MAX_LOCAL_VALUES


def _is_dense(packet: Packet) -> bool:
    """Whether the genomes are matrices of one layer whose rows fit in registers."""
    shape = packet.shape
    has_one_layer = packet.kind == "matrix" and packet.sizes[0] == 1
    return has_one_layer and shape.num_inputs + shape.num_outputs < 32 and shape.max_hidden <= 64


def _pack(target: Target, call: Call) -> Sequence[Array]:
    genomes = {"GENOMES": "Graphs" if _packet(call).kind == "graph" else "Matrices"}
    grids = {"pack": _grid(_packet(call).size, 64)}
    return launched(target, Launch("pack.cu", grids, genomes), call)


def _through_rows(target: Target, call: Call) -> Sequence[Array]:
    """The mean loss or the outputs; see rows.h. The first arrays have a row on their last axis."""
    packet, (num_rows,), is_loss = _packet(call), call.counts, call.kernel == "loss"
    rows = _ROWS if _ROWS * _num_values(packet.shape) <= _MAX_LOCAL_VALUES else 1
    padded = num_rows + -num_rows % (32 * rows)
    chunk = _MIN_CHUNK * -(-padded // (_MIN_CHUNK * _MAX_CHUNKS))
    num_chunks, num_tables = -(-padded // chunk), 3 if is_loss else 1

    def whole_tiles(table: Array) -> Array:
        return jnp.pad(table, [*[(0, 0)] * (table.ndim - 1), (0, -table.shape[-1] % (32 * rows))])

    result = (num_chunks,) if is_loss else (packet.shape.num_outputs, padded)
    on_card = call._replace(
        packet=packet if _is_dense(packet) else pack(functools.partial(run, target), packet),
        arrays=(*map(whole_tiles, call.arrays[:num_tables]), *call.arrays[num_tables:]),
        results=[shaped(packet.size, *result)],
        counts=(num_rows, chunk, num_chunks),
    )
    grids = {call.kernel: _warps(packet.size * num_chunks)}
    defines = {"ROWS": rows, "IS_DENSE": int(_is_dense(packet))}
    (found,) = launched(target, Launch(f"{call.kernel}.cu", grids, defines), on_card)
    return [found.sum(axis=1) / num_rows if is_loss else found[..., :num_rows]]


def _thread_for_each(target: Target, call: Call) -> Sequence[Array]:
    """A step or a trial, for each network and each of the rows or starts in the first count."""
    per_warp, grid = _spread(_packet(call).size * call.counts[0])
    launch = Launch(f"{call.kernel}.cu", {call.kernel: grid}, {})
    return launched(target, launch, call._replace(counts=(*call.counts, per_warp)))


def _room(max_links: int) -> int:
    """The entries of a `GeneIndex`, which is never full."""
    return _power_of_two_over(max_links + max_links // 4)


def _with_tables(file: str, kernel: str, size: int, max_links: int, num_tables: int) -> Launch:
    """A warp with tables of its own for each of `size` genomes; see tables.h."""
    room = _room(max_links)
    fits = 4 * num_tables * room * _ENTRY_BYTES <= _SHARED_BYTES
    grid = _warps(size if fits else min(size, _MAX_WARPS_WITH_SCRATCH))
    defines = {"ROOM": room, "NUM_TABLES": num_tables, "IN_SHARED_MEMORY": int(fits)}
    scratch = [] if fits else [_words(4 * grid[0], num_tables * room, _ENTRY_BYTES // 4)]
    return Launch(file, {kernel: grid}, defines, scratch)


def _breed(target: Target, call: Call) -> Sequence[Array]:
    (size,) = call.counts
    launch = _with_tables("breed.cu", "inherit", size, _packet(call).shape.max_links, 1)
    per_warp, launch.grids["restructure"] = _spread(size, 64)
    return launched(target, launch, call._replace(counts=(size, per_warp)))


def _add_difference(target: Target, call: Call) -> Sequence[Array]:
    launch = _with_tables("difference.cu", "difference", call.counts[0], call.sizes[1], 2)
    return launched(target, launch, call)


def _set_of_links(size: int, max_links: int) -> Any:
    """Room for every gene to be distinct, of which only the live genes' share is touched."""
    return _words(min(_power_of_two_over(size * max_links), 2**32) // 4, 4)


def _count_links(target: Target, call: Call) -> Sequence[Array]:
    (size,), (max_links,) = call.counts, call.sizes
    room = _set_of_links(size, max_links)
    grids = {"clear_set": _grid(min(room.size // 4, 2**19), 256), "count_links": _warps(size)}
    num_genes = call.arrays[1].clip(0, max_links).sum(dtype=jnp.float32)
    on_card = call._replace(arrays=(*call.arrays, num_genes), counts=(size, room.size))
    return launched(target, Launch("count.cu", grids, {}, [room]), on_card)


def _assign_species(target: Target, call: Call) -> Sequence[Array]:
    (size, num_slots), room = call.counts, _room(max(call.sizes))
    grids = {
        "index_old": (num_slots, 128),
        "join_old": _warps(size),
        "found_first": (1, 1024),
        "join_new": _warps(size),
        "found_rest": (1, 1024),
        "join_rest": _warps(size),
    }
    known = _words(num_slots, _REPRESENTATIVE_BYTES // 4)
    scratch = [_words(2), known, _words(num_slots, room, _ENTRY_BYTES // 4)]
    defines = {"ROOM": room, "REPRESENTATIVE_BYTES": _REPRESENTATIVE_BYTES}
    return launched(target, Launch("species.cu", grids, defines, scratch), call)


PLANS: dict[str, Callable[[Target, Call], Sequence[Array]]] = {
    "pack": _pack,
    "loss": _through_rows,
    "outputs": _through_rows,
    "step": _thread_for_each,
    "balance": _thread_for_each,
    "breed": _breed,
    "add_difference": _add_difference,
    "count_links": _count_links,
    "assign_species": _assign_species,
}


def run(target: Target, call: Call) -> Sequence[Array]:
    """A call's results."""
    return PLANS[call.kernel](target, call)


def scratch(packet: Packet) -> list[Any]:
    """The large arrays that a generation of these genomes needs beside themselves."""
    size, max_links = packet.size, packet.shape.max_links
    arrays = [] if _is_dense(packet) else packed_shapes(packet.shape, size)
    if packet.kind == "graph":
        tables = _with_tables("", "", size, max_links, 2).scratch
        arrays += [_set_of_links(size, max_links), *tables]
    return arrays
