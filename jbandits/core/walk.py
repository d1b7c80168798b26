"""Follow a rule pull by pull."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from jbandits._numerics import reductions, streams
from jbandits._xla import control, lanes
from jbandits._xla.closures import Lifted

BLOCK = 32
_SHORT = 128
_MOST_CAPTURED = 32  # numbers for each arm


class Chooser(Protocol):
    @property
    def runs_last(self) -> bool: ...

    def choose(self, key: Array, taken: Array) -> Array: ...


def _walk(
    rule: Chooser, key: Array, taken: Array, size: Array, *, most: int, scan: bool
) -> tuple[Array, Array]:
    numbers = lax.broadcasted_iota(int, (most, *key.shape), 0)
    ahead = lanes.jointly(streams.words(key, numbers)) if most <= _SHORT else None

    def words_for(number: Array) -> streams.Words:
        if ahead is None:
            return lanes.jointly(streams.words(key, number))
        return lanes.row(ahead, number)

    def pull(number: Array, progress: tuple[Array, Array]) -> tuple[Array, Array]:
        arms, taken = progress
        arm = rule.choose(streams.wrap(words_for(number)), taken).astype(int)
        arm = jnp.where(number < size, arm, -1)
        arm = control.kept_apart(arm) if arm.size >= lanes.VECTOR else lanes.computed_once(arm)
        taken += (reductions.positions(taken) == arm).astype(taken.dtype)
        return lanes.with_row(arms, number, arm), taken

    if not most:
        return numbers, taken
    steps = most if scan else control.turns(size, most if most <= _SHORT else None)
    return control.fori_loop(0, steps, pull, (jnp.full_like(numbers, -1), taken))


with_runs_last = functools.cache(lanes.runs_last)
stored = lanes.jointly


def pulls(
    rule: Chooser, key: Array, taken: Array, size: Array, most: int, scan: bool = False
) -> tuple[Array, Array]:
    """Choose up to `most` of `size` pulls in turn: the arms, padded with -1, and the counts.

    The loop stops at `size`, unless it is asked to be a `lax.scan`.
    """
    walk = with_runs_last(_walk) if rule.runs_last else _walk
    return walk(rule, key, taken, jnp.minimum(size, most), most=most, scan=scan)


def in_blocks(rule: Chooser, key: Array, taken: Array, size: Array) -> Array:
    """The counts after any number of pulls."""

    def block(number: Array, taken: Array) -> Array:
        return pulls(rule, streams.derive(key, number), taken, size - number * BLOCK, BLOCK)[1]

    return control.fori_loop(0, -(-control.highest(size) // BLOCK), block, taken)


def lifted(functions: Sequence[Callable[[Array], Array] | None], like: Array) -> list[Any] | None:
    """The functions as pytrees, unless they capture too much to copy for each run."""
    trees = [function and Lifted.of(function, like) for function in functions]
    captured = sum(jnp.size(x) for x in jax.tree.leaves(trees))
    return trees if captured <= _MOST_CAPTURED * (len(like) + 1) else None
