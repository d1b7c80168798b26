"""Scatters along a first axis, which skip the places past its end.

Under `vmap` the tables of all runs are put end to end, because XLA scatters fastest with one
index and whole rows. The entries are read with the runs last.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandits._xla import control, lanes, platforms

Scatter = Callable[..., Array]  # of a table, places, and arrays of entries

_CACHED_RUNS = 8
_BLOCK = 16


def _at_once(primitive: Callable[..., Array], table: Array, places: Array, entries: Array) -> Array:
    places, entries = (lax.collapse(x, 0, 2) for x in (places, entries))
    layout = lax.ScatterDimensionNumbers(tuple(range(1, table.ndim)), (0,), (0,))
    return primitive(table, places[:, None], entries, layout, mode="drop")


_add_at_once = functools.partial(_at_once, lax.scatter_add)


def _in_cache_order(*arrays: Array) -> Sequence[Array]:
    """A few runs at a time: the tables of many may lie so that they evict each other."""
    length, runs = arrays[0].shape
    if length <= 2 * _BLOCK or runs % _CACHED_RUNS:
        return arrays
    groups = [x.reshape(length, -1, _CACHED_RUNS, *x.shape[2:]).swapaxes(0, 1) for x in arrays]
    return [x.reshape(1, -1, *x.shape[3:]) for x in lanes.jointly(groups)]


def _add_in_blocks(table: Array, places: Array, entries: Array) -> Array:
    """An accelerator adds to one place in no fixed order, so a seed would not fix a run.

    Here the first entry for each place brings the others of its block along.
    """
    size = min(len(places), _BLOCK)

    def blocks(x: Array, padding: int) -> Array:
        widths = [(0, -len(x) % size)] + [(0, 0)] * (x.ndim - 1)
        return jnp.pad(x, widths, constant_values=padding).reshape(-1, size, *x.shape[1:])

    places, entries = lax.optimization_barrier((blocks(places, len(table)), blocks(entries, 0)))
    same = places[:, :, None] == places[:, None]  # block, entry, other entry, run
    first = ~(same & np.tri(size, k=-1, dtype=bool)[None, :, :, None]).any(axis=2)
    same = lax.expand_dims(same, range(same.ndim, entries.ndim + 1))
    sums = jnp.where(same, entries[:, None], 0).sum(axis=2)
    combined = lax.optimization_barrier((jnp.where(first, places, len(table)), sums))
    return control.scan(lambda table, own: (_add_at_once(table, *own), None), table, combined)[0]


def _add(row_of: Callable[..., Array], table: Array, places: Array, *entries: Array) -> Array:
    def in_cache() -> Array:
        reordered, *parts = _in_cache_order(places, *entries)
        return _add_at_once(table, reordered, row_of(*parts))

    if table.dtype.kind != "f" or len(places) < 2:
        return _add_at_once(table, places, row_of(*entries))
    return platforms.either(
        cpu=in_cache, other=lambda: _add_in_blocks(table, places, row_of(*entries))
    )


def _scatter(alone: Scatter) -> Scatter:
    """`alone` has the runs on a second axis of its places and entries."""

    def end_to_end(runs: int, mapped: Sequence[Any], *args: Array) -> Array:
        tables, places, *entries = lanes.broadcast_unmapped(runs, mapped, args)
        length = tables.shape[1]
        if runs * length > np.iinfo(places.dtype).max:
            return jax.vmap(alone)(tables, places, *entries)
        starts = length * lax.broadcasted_iota(places.dtype, places.shape, 0)
        places = jnp.where(places < length, starts + places, runs * length)
        places, *entries = (lax.collapse(jnp.moveaxis(x, 0, 2), 1, 3) for x in (places, *entries))
        if entries[0].ndim == places.ndim:
            places, *entries = lanes.stored((places, *entries))
        else:
            places = lanes.stored(places)
        return scatter(lax.collapse(tables, 0, 2), places, *entries).reshape(tables.shape)

    scatter = lanes.with_vmap_rule(alone, end_to_end)
    return lambda table, *listed: scatter(table, *(x[:, None] for x in listed))


def adding(row_of: Callable[..., Array]) -> Scatter:
    """`add`, of rows that are made from several arrays, entry by entry, once those are in order."""
    return _scatter(functools.partial(_add, row_of))


add = adding(lambda entries: entries)
"""`table` with each of `entries` added at its place."""

put = _scatter(functools.partial(_at_once, lax.scatter))
"""`table` with each of `entries` in its place."""
