"""Work that only some runs or arms need, and that the others do not pay for.

Those that need it are gathered and served in groups. An accelerator has lanes to spare, so there
all compute it, unless they are very many rows. The results are the same either way, and have no
derivative.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax

from jbandits._xla import control, lanes, meshes, platforms, scatter

T = TypeVar("T")
Shape = tuple[int, ...]

_SMALLEST_GROUP = 48
_MOST_GROUPS = 10
_ACCELERATOR_GROUP = 8192  # rows, at least; fewer would leave it idle


def _group_size(length: int) -> int:
    return max(_SMALLEST_GROUP, lanes.vector_length(length // _MOST_GROUPS))


def _gathered_or(
    whole: Callable[..., T],
    gathered: Callable[..., T],
    *args: Any,
    on_accelerator: Callable[..., T] | None = None,
) -> T:
    """Gathering does not pay for a single group, nor across devices."""
    if len(args[0]) <= _SMALLEST_GROUP or meshes.maybe_split(args):
        return whole(*args)
    return platforms.either(*args, cpu=gathered, other=on_accelerator or whole)


class Listing(NamedTuple):
    """The positions that a mask has set, in order."""

    positions: Array
    length: Array

    @classmethod
    def empty(cls, room: int) -> "Listing":
        return cls(jnp.zeros(room, int), jnp.zeros((), int))

    def offered(self, position: Array, wanted: Array) -> "Listing":
        """With one more position, if it is `wanted`."""
        place = lanes.unsigned(self.length)
        positions = lanes.with_row(self.positions, place, position.astype(int))
        return Listing(positions, self.length + wanted.astype(int))

    @classmethod
    def of(cls, mask: Array) -> "Listing":
        # XLA makes one kernel of so small a loop. It beats a cumulative sum, and compiles sooner.
        def offer(position: Array, listing: Listing) -> Listing:
            return listing.offered(position, lanes.row(mask, lanes.unsigned(position)))

        def at_once() -> Listing:
            ranks, every = jnp.cumsum(mask, dtype=int), jnp.arange(len(mask))
            return cls(lanes.put(every, jnp.where(mask, ranks - 1, len(mask)), every), ranks[-1])

        return platforms.either(
            cpu=lambda: control.fori_loop(0, len(mask), offer, cls.empty(len(mask))), other=at_once
        )

    def group(self, first: Array, size: int) -> Array:
        """So many positions from the `first` on, filled up with repeats."""
        ranks = jnp.clip(self.length - 1, 0, first + jnp.arange(size))
        return lanes.computed_once(lanes.take(self.positions, ranks))

    def fold(self, step: Callable[[Array, T], T], start: T, back: bool = False) -> T:
        """Apply `step(position, carry)` to each in turn, or from the `back`."""

        def one(turn: Array, carry: T) -> T:
            return step(lanes.row(self.positions, self.length - 1 - turn if back else turn), carry)

        return control.fori_loop(0, self.length, one, start)


def _in_groups(needed: Array, serve: Callable[[Array, T], T], values: T, size: int) -> T:
    """Fold `serve` over groups of so many of the needed positions."""
    listing = Listing.of(needed)

    def one_group(turn: Array, values: T) -> T:
        return serve(listing.group(turn * size, size), values)

    return control.fori_loop(0, lax.div(listing.length + size - 1, size), one_group, values)


def _select(needed: Array, new: T, old: T, axis: int) -> T:
    choose = functools.partial(jax.vmap(lax.select, (0, axis, axis), axis), needed)
    return jax.tree.map(choose, new, old)


class Row(NamedTuple):
    """Where one row is. Over many runs, vectors keep the runs last and tables keep them first."""

    in_vectors: Array
    in_tables: Array

    @classmethod
    def at(cls, in_vectors: Array, shape: Shape) -> "Row":
        """The `shape` is that of the runs and the rows of each, before they were merged."""
        rest, in_tables = in_vectors, jnp.zeros_like(in_vectors)
        for length in shape[:-1]:
            rest, in_tables = lax.div(rest, length), in_tables * length + lax.rem(rest, length)
        return cls(in_vectors, in_tables * shape[-1] + rest)

    def place_in(self, x: Array) -> Array:
        return self.in_vectors if x.ndim == 1 else self.in_tables

    def of(self, tree: T) -> T:
        """This row of every array."""
        vectors, tables = eqx.partition(tree, lambda x: x.ndim == 1)
        own = lanes.jointly(lanes.row(vectors, self.in_vectors)), lanes.row(tables, self.in_tables)
        return eqx.combine(*own)


def needed_rows(function: Callable[..., T], one_in: int = 3) -> Callable[..., T]:
    """Turn `function(row, values, *args)` into `(needed, values, *args)`.

    That replaces each needed row of `values` by the function of that `Row`. Every array has the
    rows on its first axis, and the function reads only its own. An accelerator serves `one_in` so
    many at a time, so as a rule no more should be needed.
    """
    function = jax.jit(function)

    def each(shape: Shape, group: Array, *args: Any) -> tuple[Row, T]:
        rows = Row.at(group, shape)
        # With every read of these rows done first, XLA has no reason to copy the others.
        return rows, lanes.computed_once(jax.vmap(lambda row: function(row, *args))(rows))

    def whole(shape: Shape, needed: Array, values: T, *args: Any) -> T:
        def replace(values: T, needed: Array, *args: Any) -> T:
            # The other rows repeat a needed one, so that no loop waits for them.
            group = jnp.where(needed, jnp.arange(len(needed)), jnp.argmax(needed))
            rows, new = each(shape, group, values, *args)
            rows = Row(*(jnp.where(needed, places, len(needed)) for places in rows))
            return jax.tree.map(lambda x, own: scatter.put(x, rows.place_in(x), own), values, new)

        return control.if_any(needed, replace, values, needed, *args)

    def gathered(shape: Shape, size: int, needed: Array, values: T, *args: Any) -> T:
        def serve(group: Array, values: T) -> T:
            rows, new = each(shape, group, values, *args)
            return jax.tree.map(lambda x, own: lanes.put(x, rows.place_in(x), own), values, new)

        return _in_groups(needed, serve, values, size)

    def alone(shape: Shape, needed: Array, *args: Any) -> T:
        # A row is work enough to fill a CPU's vectors, so there a small group wastes least.
        size = max(_ACCELERATOR_GROUP, len(needed) // one_in)
        small, large = (functools.partial(gathered, shape, own) for own in (_SMALLEST_GROUP, size))
        every = functools.partial(whole, shape)
        other = large if len(needed) > 2 * size else every
        return _gathered_or(every, small, needed, *args, on_accelerator=other)

    def end_to_end(shape: Shape, runs: int, mapped: Sequence[Any], *args: Any) -> T:
        def merge(x: Array) -> Array:
            return lax.collapse(x.T if x.ndim == 2 else x, 0, 2)

        def part(x: Array) -> Array:
            return x.reshape(-1, runs).T if x.ndim == 1 else x.reshape(runs, -1, *x.shape[1:])

        merged = jax.tree.map(merge, lanes.broadcast_unmapped(runs, mapped, args))
        return jax.tree.map(part, of_shape((runs, *shape))(*merged))

    @functools.cache
    def of_shape(shape: Shape) -> Callable[..., T]:
        one, many = (functools.partial(form, shape) for form in (alone, end_to_end))
        return lanes.with_vmap_rule(jax.jit(one), many, lengthy=True)

    return lambda needed, *args: of_shape(needed.shape)(needed, *args)


def _flat_places(x: Array, runs: Array) -> Array:
    """Where some runs' entries are in `x.ravel()`. XLA gathers fastest by a single index."""
    starts = jnp.arange(0, x.size, x.shape[-1]).reshape(*x.shape[:-1], 1)
    return starts + lax.broadcast(runs, x.shape[:-1])


def where_needed(function: Callable[..., Array]) -> Callable[..., Array]:
    """Turn `function(value, *args)` into `(needed, value, *args)`, which keeps `value` if not.

    The function must accept the runs as a last axis. Its keyword arguments are static.
    """

    def runs(needed: Array, value: Array, *args: Any, **static: Any) -> Array:
        changed = functools.partial(function, **static)
        if needed.ndim == 0:
            return control.cond(needed, changed, lambda value, *_: value, value, *args)

        def whole(needed: Array, values: Array, *args: Any) -> Array:
            def replace(values: Array, needed: Array, *args: Any) -> Array:
                return _select(needed, changed(values, *args), values, -1)

            return control.if_any(needed, replace, values, needed, *args)

        def gathered(needed: Array, values: Array, *args: Any) -> Array:
            def serve(group: Array, values: Array) -> Array:
                own = jax.tree.map(
                    lambda x: lanes.take(x.ravel(), _flat_places(x, group)), (values, *args)
                )
                new = changed(*lanes.computed_once(lanes.jointly(own)))
                places = _flat_places(values, group).ravel()
                return lanes.put(values.ravel(), places, new.ravel()).reshape(values.shape)

            return _in_groups(needed, serve, values, _group_size(len(needed)))

        def merge(x: Array) -> Array:
            return x.reshape(*x.shape[: x.ndim - needed.ndim], needed.size)

        merged = jax.tree.map(merge, (needed, value, *args))
        return _gathered_or(whole, gathered, *merged).reshape(value.shape)

    return lanes.runs_last(runs, lengthy=True)


def repeat_while(busy: Callable[..., Array], step: Callable[..., T], start: T, *args: Any) -> T:
    """Apply `step(carry, *args)` while `busy(carry, *args)`, for runs that end at their own times.

    `step` must leave a finished run as it is. A group plays until half of it has finished.
    """
    step = jax.jit(step)

    def alone(start: T, *args: Any) -> T:
        return control.repeat_while(lambda x: busy(x, *args), lambda x: step(x, *args), start)

    def together(runs: int, mapped: Sequence[Any], start: T, *args: Any) -> T:
        (start,) = lanes.broadcast_unmapped(runs, mapped[:1], [start])
        axes = 0, *jax.tree.map(lambda is_mapped: 0 if is_mapped else None, mapped[1:])
        all_busy, all_step = jax.vmap(busy, axes), jax.vmap(step, axes)

        def serve(carry: T) -> T:
            size, listing = _group_size(runs), Listing.of(all_busy(carry, *args))
            group, count = listing.group(jnp.array(0), size), listing.length
            own = jax.tree.map(
                lambda m, x: lanes.take(x, group) if m else x, tuple(mapped[1:]), args
            )
            enough = jnp.where(count > size, size // 2, 0)
            played = control.repeat_while(
                lambda x: all_busy(x, *own).sum() > enough,
                lambda x: all_step(x, *own),
                jax.tree.map(lambda x: lanes.take(x, group), carry),
            )
            return jax.tree.map(lambda x, new: lanes.put(x, group, new), carry, played)

        return _gathered_or(
            lambda _, start: jax.vmap(alone, axes)(start, *args),
            lambda _, start: control.repeat_while(lambda x: all_busy(x, *args), serve, start),
            jnp.zeros(runs),
            start,
        )

    with jax.sharding.use_abstract_mesh(jax.sharding.get_abstract_mesh()):
        return lanes.with_vmap_rule(alone, together)(start, *args)
