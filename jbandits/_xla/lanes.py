"""Make code that is written for one run fast under `vmap`. No helper here changes a result."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jbandits._xla import control, platforms

T = TypeVar("T")

VECTOR = 16
"""XLA vectorises a last axis well only if its length is a multiple of this."""


expected_runs = jax.make_user_context(None)
"""How many runs the code that is being traced will be mapped over, if that is known."""


def vector_length(least: int) -> int:
    """A good length for a last axis. Rows a power of two apart would compete for the cache."""
    return (-(-least // VECTOR) | 1) * VECTOR


def broadcast_unmapped(runs: int, mapped: Sequence[Any], args: Sequence[Any]) -> tuple[Any, ...]:
    def spread(is_mapped: bool, x: Array) -> Array:
        return x if is_mapped else lax.broadcast(x, (runs,))

    return jax.tree.map(spread, tuple(mapped), tuple(args))


def with_vmap_rule(
    alone: Callable[..., T], together: Callable[..., T], lengthy: bool = False
) -> Callable[..., T]:
    """Call `alone(*args)`, or under `vmap` `together(runs, mapped, *args)`, with no derivative.

    `mapped` tells which arguments have the runs as a first axis, as every result must.
    JAX traces a lone run even under `vmap`. If the code is `lengthy`, that run is made the first of
    the `expected_runs`, whose trace then serves twice.
    """

    def many(runs: int, mapped: Sequence[Any], *args: Any) -> T:
        with expected_runs(None if lengthy else expected_runs.value):
            return together(runs, mapped, *args)

    def one(*args: Any) -> T:
        if not (lengthy and expected_runs.value):
            return alone(*args)
        return row(many(expected_runs.value, jax.tree.map(lambda _: False, args), *args), 0)

    function = custom_vmap(control.varying_alike(one))

    @function.def_vmap
    def _(runs: int, mapped: Sequence[Any], *args: Any) -> tuple[T, Any]:
        out = control.varying_alike(functools.partial(many, runs, mapped))(*args)
        return out, jax.tree.map(lambda _: True, out)

    return lambda *args: function(*control.detached(args))


def _behind_a_branch(value: T) -> T:
    # The two sides must differ, or XLA would merge them.
    hidden = lax.optimization_barrier(True)
    return control.cond(hidden, lambda x: x, lax.optimization_barrier, value)


@functools.partial(jax.jit, inline=True)
@control.varying_alike
def computed_once(value: T) -> T:
    """Make XLA store `value`, rather than fuse its computation into each reader's loop.

    On a CPU an optimisation barrier does not stop fusion, but a branch that it hides does.
    """
    return platforms.either(value, cpu=_behind_a_branch, other=lax.optimization_barrier)


def jointly(values: T) -> T:
    """Make XLA compute the arrays of each shape in one kernel, and store them.

    A CPU's kernel has one result unless it is a reduction, so each is reduced with a neutral row.
    That spares work that they share, and a launch and some milliseconds of compiling for each.
    """
    return _by_shape(values, fewest=2)


def _by_shape(values: T, fewest: int) -> T:
    leaves, structure = jax.tree.flatten(values)
    for shape in dict.fromkeys(map(jnp.shape, leaves)):
        places = [place for place, x in enumerate(leaves) if jnp.shape(x) == shape]
        if len(places) >= fewest:
            stored = _through_a_reduction([leaves[place] for place in places])
            for place, x in zip(places, stored, strict=False):
                leaves[place] = x
    return jax.tree.unflatten(structure, leaves)


def _through_a_reduction(arrays: Sequence[Array]) -> list[Array]:
    def higher(a: Array, b: Array) -> Array:
        return lax.max(a, b) if a.dtype.kind == "f" else a | b

    order = 1
    if len(arrays) == 1:  # XLA would fuse the reduction of one array, so it gets a twin
        arrays, order = [*arrays] * 2, -1
    least = [np.array(-np.inf if x.dtype.kind == "f" else 0, x.dtype) for x in arrays]
    padding = [(0, 1, 0)] + [(0, 0, 0)] * arrays[0].ndim
    rows = [
        lax.pad(lax.expand_dims(x, [0]), n, padding) for x, n in zip(arrays, least, strict=True)
    ]
    return lax.reduce(rows, least, lambda a, b: list(map(higher, a, b[::order])), [0])


def runs_last(function: Callable[..., T], lengthy: bool = False) -> Callable[..., T]:
    """Under `vmap`, call `function` once, with the runs as a last axis of every array.

    A vector instruction then spans runs, not the handful of arms. `function` must reduce
    over leading axes only. Its keyword arguments are static, and it has no derivative.
    """

    @functools.cache
    def build(**static: Any) -> Callable[..., T]:
        @jax.jit
        def alone(*args: Any) -> T:
            with jax.numpy_rank_promotion("allow"):
                return function(*args, **static)

        def together(runs: int, mapped: Sequence[Any], *args: Any) -> T:
            args = broadcast_unmapped(runs, mapped, args)
            out = kernel(*jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), args))
            return jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), out)

        kernel = with_vmap_rule(alone, together, lengthy)
        return kernel

    @functools.wraps(function)
    def call(*args: Any, **static: Any) -> T:
        return build(**static)(*args)

    return call


@runs_last
def stored(values: T) -> T:
    """`jointly` and `computed_once` for code that is written for one run, with the runs last."""
    if all(x.ndim <= 1 for x in jax.tree.leaves(values)):
        return computed_once(values)
    return _by_shape(values, fewest=1)  # across a branch, XLA may put the runs first again


def at_most(x: Array, limit: Any) -> Array:
    """`jnp.minimum`, which takes four instructions to mind a NaN in the limit too, in one."""
    return jnp.where(x > limit, limit, x)


def at_least(x: Array, limit: Any) -> Array:
    return jnp.where(x < limit, limit, x)


def unsigned(x: Array) -> Array:
    return x.astype(np.dtype(f"uint{8 * x.dtype.itemsize}"))


def row(tree: T, number: Array | int, axis: int = 0) -> T:
    """One entry along an axis of every array."""
    pick = functools.partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)
    return jax.tree.map(lambda x: pick(x, number, axis % x.ndim), tree)


def with_row(tree: T, number: Array, new: T, axis: int = 0) -> T:
    place = functools.partial(lax.dynamic_update_index_in_dim, allow_negative_indices=False)
    return jax.tree.map(lambda x, entry: place(x, entry, number, axis % x.ndim), tree, new)


def take(x: Array, places: Array) -> Array:
    """`x[places]`, for places that are sure to be in range."""
    # XLA clamps them all the same, and unsigned ones at only one end.
    return x.at[unsigned(places)].get(mode="promise_in_bounds", wrap_negative_indices=False)


def put(x: Array, places: Array, new: Array) -> Array:
    """`x` with `new` entries at those places. Places past the end are skipped."""
    return x.at[places].set(new, mode="drop", wrap_negative_indices=False)


def take_along(x: Array, places: Array) -> Array:
    """Each run's entries at its own `places` on the first axis, with the runs last."""
    runs = jnp.arange(x[0].size).reshape(1, *x.shape[1:])
    return take(x.ravel(), places * runs.size + runs)  # XLA is fastest with a single index
