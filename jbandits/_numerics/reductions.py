"""Reductions in a fixed order that XLA's CPU compiler vectorises.

It vectorises a reduction only when it can unroll it, so a long axis is reduced in rounds of
a few entries. The fixed order also keeps sums accurate, and the same for any number of runs.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandits._xla import control, lanes, scatter

Arrays = tuple[Array, ...]
Combine = Callable[[Arrays, Arrays], Arrays]


UNROLLED = 8
_TRIANGLE = 12
_BITS, _WORDS = 32, 8  # a mask is packed into at most so many words
_SCANNED = 32  # entries of a table; in a longer one, indexing is faster than a look at each
_COUNTED = 64  # the same for a search, which indexes many times
_MERGED_ROUNDS = 32  # XLA merges the rounds of one array, and past this length they run slowly


def _group(length: int) -> int:
    """How many entries a round combines; 0 if no rounds bring this length down evenly."""
    group = next((size for size in (4, 5, 3, 2) if length % size == 0), 0)
    return group if group and (length // group <= UNROLLED or _group(length // group)) else 0


def _one_round(combine: Combine, arrays: Arrays, identity: Sequence[Any], axis: int) -> Arrays:
    shape = arrays[0].shape
    shape = (*shape[:axis], _group(shape[axis]), -1, *shape[axis + 1 :])
    return lax.reduce(tuple(x.reshape(shape) for x in arrays), identity, combine, (axis,))


def _in_halves(combine: Combine, x: Array, neutral: Any, axis: int) -> Arrays:
    """XLA rewrites the reduction of one array, but leaves that of two as it is."""

    def both(a: Arrays, b: Arrays) -> Arrays:
        return *combine(a[:1], b[:1]), *combine(a[1:], b[1:])

    half = x.shape[axis] // 2
    first, second, odd = lax.split(x, (half, half, x.shape[axis] % 2), axis)
    halves = reduce(both, (first, second), [neutral] * 2, axis)
    whole = combine(halves[:1], halves[1:])
    return combine(whole, (odd.squeeze(axis),)) if odd.shape[axis] else whole


def reduce(
    combine: Combine, operands: Sequence[Array], neutral: Sequence[Any], axis: int = 0
) -> Arrays:
    """Reduce several arrays of one shape together."""
    arrays = tuple(operands)
    axis %= arrays[0].ndim
    identity = tuple(np.asarray(n, x.dtype) for n, x in zip(neutral, arrays, strict=True))
    length = arrays[0].shape[axis]
    if length > UNROLLED and not _group(length):
        # Padding would stop the loop from vectorising, so the last few entries go apart.
        even = next(shorter for shorter in range(length & -4, 0, -4) if _group(shorter))
        parts = zip(*(lax.split(x, (even, length - even), axis) for x in arrays), strict=True)
        store = lanes.jointly if len(arrays) > 1 else lanes.computed_once
        return store(combine(*(reduce(combine, x, identity, axis) for x in parts)))
    if len(arrays) == 1 and length > _MERGED_ROUNDS:
        (shorter,) = _one_round(combine, arrays, identity, axis)
        return _in_halves(combine, shorter, identity[0], axis)
    while arrays[0].shape[axis] > UNROLLED:
        arrays = _one_round(combine, arrays, identity, axis)
    return lax.reduce(arrays, identity, combine, (axis,))


def _add(a: Arrays, b: Arrays) -> Arrays:
    return tuple(map(lax.add, a, b))


def sums(operands: Sequence[Array], axis: int = 0) -> Arrays:
    """The sum of each of several arrays of one shape."""
    if len(operands) > 1 or operands[0].dtype.kind != "f":
        return reduce(_add, operands, [0] * len(operands), axis)
    # XLA hands a lone float sum to a library whose order depends on the array's size.
    return _in_halves(_add, lanes.computed_once(operands[0]), 0, axis % operands[0].ndim)


def totals(operands: Sequence[Array], axis: int = 0) -> Arrays:
    """Each sum, or for a mask the number of entries set."""
    return sums([x.astype(int) if x.dtype == bool else x for x in operands], axis)


def total(x: Array, axis: int = 0) -> Array:
    return totals([x], axis)[0]


def _greatest(x: Array) -> Any:
    return np.inf if jnp.issubdtype(x.dtype, jnp.floating) else np.iinfo(x.dtype).max


def _lesser(left: Arrays, right: Arrays) -> Arrays:
    ahead = left[-1] < right[-1]
    for a, b in zip(left[-2::-1], right[-2::-1], strict=True):
        ahead = (a < b) | ((a == b) & ahead)
    return tuple(lax.select(ahead, a, b) for a, b in zip(left, right, strict=True))


def leasts_by(*contests: Sequence[Array]) -> list[Arrays]:
    """`least_by` for each of several lists of keys, in one pass."""
    ends = list(itertools.accumulate(map(len, contests), initial=0))
    spans = [slice(*span) for span in itertools.pairwise(ends)]

    def each_lesser(left: Arrays, right: Arrays) -> Arrays:
        return tuple(x for span in spans for x in _lesser(left[span], right[span]))

    keys = [key for contest in contests for key in contest]
    winners = reduce(each_lesser, keys, [_greatest(key) for key in keys])
    return [winners[span] for span in spans]


def least_by(*keys: Array) -> Arrays:
    """The keys of the first axis's least entry. Each key breaks the ties of those before it."""
    return leasts_by(keys)[0]


def leasts(operands: Sequence[Array]) -> Arrays:
    """The least entry of each of several arrays of one shape."""
    return tuple(winner for (winner,) in leasts_by(*([x] for x in operands)))


def least(x: Array) -> Array:
    return leasts([x])[0]


def most(x: Array) -> Array:
    return -least(-x)


def positions(like: Array) -> Array:
    """0, 1, 2, ... along the first axis, in the shape of `like`."""
    return lax.broadcasted_iota(jnp.result_type(int), like.shape, 0)


def argleast(*keys: Array) -> Array:
    """The position of `least_by`; the lowest, if the keys tie."""
    return least_by(*keys, positions(keys[0]))[-1]


def running_total(x: Array) -> Array:
    """The cumulative sum of integers along the first axis."""
    if len(x) <= _TRIANGLE:
        earlier = np.tri(len(x), dtype=bool).T.reshape(len(x), len(x), *[1] * (x.ndim - 1))
        terms = (jnp.where(mask, own[None], 0) for mask, own in zip(earlier, x, strict=True))
        return functools.reduce(lax.add, terms)
    if x.ndim == 1:
        return lax.cumsum(x)
    return control.scan(lambda total, own: (total + own,) * 2, 0 * x[0], x)[1]


def ranks(mask: Array) -> Array:
    """How many entries are set up to and including each, along the first axis."""
    if len(mask) > _WORDS * _BITS or mask.ndim == 1:  # counting bits pays only across many runs
        return running_total(mask.astype(int))
    word_of, bit = lax.div(positions(mask), _BITS), 1 << (positions(mask) & (_BITS - 1))
    members = (mask & (word_of == number) for number in range(-(-len(mask) // _BITS)))
    words, up_to_it = totals([jnp.where(own, bit, 0) for own in members]), 2 * bit - 1

    def own_entry(table: Sequence[Array]) -> Array:
        return lax.select_n(word_of, *(lax.broadcast(x, mask.shape[:1]) for x in table))

    if len(words) == 1:
        return lax.population_count(own_entry(words) & up_to_it)
    earlier = [*itertools.accumulate(map(lax.population_count, words[:-1]), initial=0 * words[0])]
    word, before = map(own_entry, lanes.jointly((words, earlier)))
    return before + lax.population_count(word & up_to_it)


def look_up(table: Array, places: Array) -> Array:
    """`table[places]`, and the last entry past the end. For a short table, without a gather."""
    if len(table) > _SCANNED:
        return table.at[lanes.unsigned(places)].get(mode="clip", wrap_negative_indices=False)
    places = jnp.minimum(places, len(table) - 1)
    bits = [places & (1 << bit) > 0 for bit in range((len(table) - 1).bit_length())]
    return _selected(jnp.unstack(table), bits, places.shape)


def _selected(table: Iterable[Any], bits: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """The entry at the place that has these `bits`, lowest first. Each halves the entries."""
    entries = [lax.broadcast(x, shape) for x in table]
    for odd in bits:
        pairs = zip(entries[::2], entries[1::2], strict=False)
        entries = [lax.select(odd, b, a) for a, b in pairs] + entries[len(entries) & ~1 :]
    return entries[0]


def bracket(edges: np.ndarray, x: Array) -> tuple[Array, Array, Array]:
    """Which of 2^n intervals between rising `edges` holds each `x`, and its two ends."""
    edges, bits, half = edges.astype(x.dtype), list[Array](), len(edges)
    number, low, high = jnp.zeros(x.shape, int), edges[0], edges[-1]
    while half := half // 2:
        middle = _selected(edges[half :: 2 * half], bits, x.shape)
        bits.insert(0, above := x >= middle)
        number += jnp.where(above, half, 0)
        low, high = jnp.where(above, middle, low), jnp.where(above, high, middle)
    return number, low, high


def sums_by(parts: Sequence[Array], groups: Array, count: int) -> Arrays:
    """Each of `parts` summed within each of `count` groups. Other groups are skipped."""
    if count > _SCANNED:
        table = jnp.zeros((count, len(parts)), parts[0].dtype)
        return jnp.unstack(scatter.add(table, groups, jnp.stack(parts, axis=1)), axis=1)
    return _masked_sums(parts, groups, count=count)


@lanes.runs_last
def _masked_sums(parts: Sequence[Array], groups: Array, *, count: int) -> Arrays:
    # The last axis must be a long one: the runs, or else a lone run's entries.
    new = min(groups.ndim - 1, 1)
    groups, *parts = (jnp.expand_dims(x, new) for x in (groups, *parts))
    members = groups == jnp.arange(count).reshape(count, *[1] * (groups.ndim - new - 1))
    return sums([jnp.where(members, part, 0) for part in parts], axis=1 - new)


def count_up_to(rising: Array, levels: Array) -> Array:
    """For each of `levels`, how many entries of `rising` are at most it, along their first axes."""
    if len(rising) <= _COUNTED:
        return total(rising[:, None] <= levels[None])
    found = jnp.zeros(jnp.broadcast_shapes(levels.shape, (1, *rising.shape[1:])), int)
    for bit in reversed(range(len(rising).bit_length())):
        more = jnp.minimum(found + (1 << bit), len(rising))
        last = lanes.take_along(rising, more - 1)
        found = jnp.where(last <= levels, more, found)
    return found
