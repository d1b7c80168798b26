"""A batch of BIMED in numbers that keep their digits over billions of pulls."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jbandits._base import checks
from jbandits._base.pytree import Module
from jbandits._numerics import compensated
from jbandits._numerics.apportion import Ladders, ordinal
from jbandits._numerics.reductions import UNROLLED, least, least_by, leasts_by, positions, total


def growth(pulls: Array, size: Array) -> Array:
    """`x - 1`, where `x = log(t + size) / log(t)` would round to 1 for a large `t`."""
    t = total(jnp.maximum(pulls, 0)).astype(float)  # a masked arm may have -1
    return jnp.where(t > 1, compensated.finite_log1p(size.astype(float) / t) / jnp.log(t), 0)


def offsets(pulls: Array, flat: Array, excess: Array) -> Array:
    """`x log(s)`, measured from the least index that stays `flat`."""
    start = jnp.maximum(pulls, 1)
    base = least(jnp.where(flat, start, checks.max_count()))
    log_ratio = compensated.finite_log1p(
        abs(start - base).astype(float) / jnp.minimum(start, base).astype(float)
    )
    return (1 + excess) * jnp.where(start < base, -log_ratio, log_ratio)


def rooms(pulls: Array, excess: Array) -> Array:
    """How often each arm can be taken before it closes."""
    # Shaving a rounding error keeps ceil(x s) right where x s is a whole number.
    allowance = excess * pulls.astype(float) * (1 - 4 * jnp.finfo(excess.dtype).eps)
    return jnp.where(pulls == 0, checks.max_count(), jnp.ceil(allowance).astype(pulls.dtype) + 2)


class Lines(NamedTuple):
    """Ladders whose rungs are `(taken + origin) step + offset`. Equal fractions come out equal."""

    origin: Array
    step: compensated.Pair
    offset: Array
    density: Array  # 1 / step

    def rung(self, taken: Array) -> Array:
        return compensated.times((taken + self.origin).astype(float), self.step) + self.offset

    @property
    def ladders(self) -> Ladders:
        return Ladders(
            self.rung, lambda at: (at - self.offset) * self.density - self.origin.astype(float)
        )


class Batch(Module):
    """Each arm's index and ratio as rising sequences. A masked arm has no room, and both are
    infinite for it."""

    start: Array  # s
    kinf: Array  # k
    offset: Array  # x log(s), less its least value among the arms with k = 0
    room: Array  # an arm is open until it has been taken this often
    leaders: Array
    step: compensated.Pair  # 1 / max(s, 1)
    density: Array  # 1 / k

    @property
    def indexes(self) -> Lines:
        return Lines(self.start, (jnp.zeros_like(self.kinf), self.kinf), self.offset, self.density)

    @property
    def ratios(self) -> Lines:
        """`n / max(s, 1)`, less 1 to keep its digits."""
        offset, density = (
            jnp.where(self.room > 0, 0, jnp.inf),
            jnp.maximum(self.start, 1).astype(float),
        )
        return Lines(jnp.minimum(self.start - 1, 0), self.step, offset, density)

    def index(self, taken: Array) -> Array:
        return (self.start + taken).astype(float) * self.kinf + self.offset

    def ratio(self, taken: Array) -> Array:
        return self.ratios.rung(taken)

    def reach(self, taken: Array, halts: Array, stop: Array) -> Array:
        """The counts when, pulling by ratio, the first arm to have reached its `halts` is next."""
        arms = positions(taken)
        ratio, halter = least_by(jnp.where(halts < stop, self.ratio(halts), jnp.inf), arms)
        level = ordinal(ratio) + (arms < halter).astype(taken.dtype)
        return self.ratios.ladders.below(level, taken, jnp.minimum(halts, stop))

    def tickets(self, taken: Array) -> Array:
        return ticket(positions(taken), taken, self.room)

    def pull(self, taken: Array, firsts: list[Array], leaders: list[Array]) -> Array:
        """The next arm, given the keys that rank the arms as `first` and as `leader`. The last
        of each are tickets."""
        contests = firsts, leaders, [self.ratio(taken), self.tickets(taken)]
        if len(taken) > UNROLLED:
            winners = leasts_by(*contests)
        else:  # one unrolled pass over all of them can be too long for XLA to vectorise
            winners = [least_by(*keys) for keys in contests]
        return pick(*(keys[-1] for keys in winners))


def ticket(arm: Array, taken: Array, room: Array) -> Array:
    """An arm's number and whether it is open, in one word, which spares looking that up."""
    return 2 * arm + (taken < room).astype(taken.dtype)


def pick(first: Array, leader: Array, laggard: Array) -> Array:
    """Of three tickets: `first` if open or `leader`; else `laggard` if open; else `leader`."""
    otherwise = jnp.where(laggard & 1 == 1, laggard, leader)
    return jnp.where((first & 1 == 1) | (first == leader), first, otherwise) >> 1
