"""Loops of runs that stay in step. Under `vmap`, their vectors keep the runs last.

JAX's own loops would move the runs first, and each turn would transpose the carry twice.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jbandits._xla import control, lanes
from jbandits._xla.closures import Lifted

T = TypeVar("T")
R = TypeVar("R")


def _around_the_map(
    loop: Callable[..., Any], step: Callable[..., T], tables: int, shared: Any, start: T, *args: Any
) -> Any:
    """Call `loop(runs, step, shared, start, *args)`, which gives the last carry and any records.

    Under `vmap` it is `step(number, carry, *args)` that is mapped, and not the loop. Arrays of
    several axes then have the runs on the axis `tables`: 0 or -1.
    """

    def axis_of(x: Array) -> int:
        return -1 if x.ndim <= 2 else tables

    def together(runs: int, mapped: Sequence[Any], shared: Any, start: T, *args: Any) -> Any:
        given = *lanes.broadcast_unmapped(runs, mapped[1:2], [start]), *args
        mapped = jax.tree.map(lambda _: True, start), *mapped[2:]
        axes = jax.tree.map(lambda own, x: axis_of(x) if own else None, mapped, given)
        given = jax.tree.map(
            lambda own, x: jnp.moveaxis(x, 0, axis_of(x)) if own else x, mapped, given
        )
        end, records = loop(runs, jax.vmap(step, (None, *axes), axes[0]), shared, *given)
        return (
            jax.tree.map(lambda x: jnp.moveaxis(x, axis_of(x), 0), end),
            jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), records),
        )

    # `vmap` names the mesh, even an empty one. Doing so here too lets it reuse what was traced.
    with jax.sharding.use_abstract_mesh(jax.sharding.get_abstract_mesh()):
        return lanes.with_vmap_rule(lambda *x: loop(1, step, *x), together)(shared, start, *args)


def fold(
    step: Callable[..., T], record: Callable[[T], R], marks: Array, start: T, *args: Any, axis: int
) -> tuple[T, R]:
    """Apply `step(number, carry, *args)` for the numbers from 0, and `record` it at each mark.

    All runs share the marks. A record holds vectors at most; other arrays of the carry have the
    runs on `axis`.
    """

    def loop(_: int, step: Callable[..., T], marks: Array, start: T, *args: Any) -> tuple[T, R]:
        def one_span(reached: tuple[Array, T], mark: Array) -> tuple[tuple[Array, T], R]:
            carry = control.fori_loop(reached[0], mark, lambda n, x: step(n, x, *args), reached[1])
            return (mark, carry), record(carry)

        end, records = control.scan(one_span, (jnp.zeros((), marks.dtype), start), marks)
        return end[1], records

    return _around_the_map(loop, jax.jit(step), axis, marks, start, *args)


def repeat(turns: Array, step: Callable[[Array, T], T], start: T) -> T:
    """`control.repeat`, for the most `turns` that any run needs. Spare ones must change nothing."""

    def loop(runs: int, step: Callable[..., T], turns: Array, start: T, *args: Any) -> Any:
        return control.repeat(turns, lambda *x: step(*x, *args), start, runs), None

    # Under `shard_map`, the step must be traced with the types that the loop will give it.
    turns, *example = control.varying_alike(lambda *x: x)(turns, jnp.array(0), start)
    lifted, turns = Lifted.of(step, *example), control.highest(turns)
    return _around_the_map(loop, lambda n, x, step: step.once(n, x), 0, turns, start, lifted)[0]


def if_any(needed: Array, step: Callable[..., T], start: T, *args: Any, costly: bool = False) -> T:
    """`control.if_any`, for a step that is written for one run and captures no array."""

    def loop(runs: int, step: Callable[..., T], needed: Array, *args: Any) -> Any:
        step = functools.partial(step, None)
        return control.if_any(needed, step, *args, runs=runs, costly=costly), None

    step, needed = jax.jit(step), control.highest(needed)
    return _around_the_map(loop, lambda _, *x: step(*x), 0, needed, start, *args)[0]
