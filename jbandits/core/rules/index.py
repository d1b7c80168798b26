"""Rules that pull the arm of least index."""

import dataclasses
from collections.abc import Callable
from typing import ClassVar, Self

import jax.numpy as jnp
from jax import Array

from jbandits._numerics import reductions
from jbandits._numerics.lots import random_least
from jbandits.core import shares, walk
from jbandits.core.faults import Fault
from jbandits.core.rules.base import FAR, SHORT_WALK, Rule, both, per_arm, within

_ROUNDING = 1e-3  # of an index, relative


class LeastIndex(Rule):
    """Pull the arms never pulled, in turn; then an arm of least index, at random on a tie.

    A batch of any size takes a fixed number of steps.

    Attributes:
        pulls: each arm's pulls when the batch opens.
        index: maps pull counts (floats, at least 1) to indexes. It must rise with the counts.
        inverse: optional, for speed: maps an index to the real count at which each arm has it.
        allowed: optional: the arms that it may pull.
    """

    walked: ClassVar[int] = SHORT_WALK
    pulls: Array
    index: Callable[[Array], Array]
    inverse: Callable[[Array], Array] | None = None
    allowed: Array | None = None

    def _index(self, taken: Array) -> Array:
        index = self.index(jnp.maximum(self.pulls + taken, 1).astype(float))
        return per_arm(index, taken, "the index").astype(float)

    def rung(self, taken: Array) -> Array:
        """The index, with the arms never pulled below every other, and those not allowed above."""
        turn = (reductions.positions(taken).astype(float) / (2 * len(taken)) - 1) * FAR
        index = jnp.clip(self._index(taken), -FAR / 4, FAR)
        return within(self.allowed, jnp.where(self.pulls + taken == 0, turn, index), jnp.inf)

    def choose(self, key: Array, taken: Array) -> Array:
        return random_least(key, self.rung(taken))

    def share(self, key: Array, none_taken: Array, size: Array) -> Array:
        stop = within(self.allowed, none_taken + size, 0)
        return shares.by_index(key, self.rung, self.inverse, self.pulls, stop, size)

    def among(self, available: Array) -> Self:
        return dataclasses.replace(self, allowed=both(self.allowed, available))

    def counting_from(self, counts: Array) -> "LeastIndex":
        """The rule whose index reads real `counts`, such as discounted ones, as the batch opens."""
        start, index, inverse = jnp.minimum(self.pulls, 1), self.index, self.inverse
        first = start.astype(float)
        return LeastIndex(
            start,
            lambda n: index(n - first + counts),
            inverse and (lambda level: inverse(level) - counts + first),
            self.allowed,
        )

    def gatherable(self) -> Rule:
        if type(self) is not LeastIndex:  # a subclass may have changed more than the index
            return self
        lifted = walk.lifted([self.index, self.inverse], jnp.ones_like(self.pulls, float))
        return (
            self if lifted is None else _LiftedIndex(self.pulls, lifted[0], lifted[1], self.allowed)
        )

    def faults(self, key: Array, counts: Array, size: Array) -> dict[Fault, Array]:
        # An index is read only once the arm has a pull, and never after the batch's last.
        steps = jnp.zeros_like(counts), jnp.maximum(counts - 1, 0), jnp.minimum(counts, size - 1)
        first, pulled, last = map(self._index, steps)
        read = both(self.allowed, self.pulls + steps[2] > 0)
        return {
            Fault.NAN_INDEX: read & (jnp.isnan(first) | jnp.isnan(pulled) | jnp.isnan(last)),
            Fault.FALLING_INDEX: read & (first - last > _ROUNDING * (abs(last) + _ROUNDING)),
        }


class _LiftedIndex(LeastIndex):
    """Its functions are pytrees, so the runs whose batch is contested can be served apart."""

    runs_last: ClassVar[bool] = True

    def share(self, key: Array, none_taken: Array, size: Array) -> Array:
        return walk.with_runs_last(LeastIndex.share)(self, key, none_taken, size)

    def foregone(self, size: Array) -> tuple[Array, Array]:
        arms, none = reductions.positions(self.pulls), jnp.zeros_like(self.pulls)
        first, last = walk.stored([self.rung(none + n) for n in (0, jnp.maximum(size - 1, 0))])
        ahead = arms == reductions.argleast(first)
        last = reductions.least(jnp.where(ahead, last, jnp.inf))
        return last < reductions.least(jnp.where(ahead, jnp.inf, first)), jnp.where(ahead, size, 0)
