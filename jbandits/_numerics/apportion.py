"""Merge increasing sequences without walking along them.

Each row along the first axis is a ladder of rising rungs. Taking the lowest rung left, again
and again, ends with every ladder climbed to one level, which a search finds in a few steps,
however many rungs are taken.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandits._numerics import reductions
from jbandits._xla import control, lanes
from jbandits._xla.lanes import unsigned

_FEW = 8  # rungs, which cost about as much as a turn of the search
_NEWTON = 5  # after so many turns, guesses interpolate between the ends
_GUESSES = 8  # after so many, every other turn halves the bracket


def _mirror_negatives(word: Array) -> Array:
    return jnp.where(word < 0, np.iinfo(word.dtype).min - word, word)


def ordinal(x: Array) -> Array:
    """Integers in the order of the floats, with neighbouring floats one apart."""
    return _mirror_negatives(lax.bitcast_convert_type(x, np.dtype(f"int{8 * x.dtype.itemsize}")))


def _height(level: Array) -> Array:
    return lax.bitcast_convert_type(_mirror_negatives(level), jnp.result_type(float))


def _midpoint(low: Array, high: Array) -> Array:
    return (low & high) + ((low ^ high) >> 1)


class Ladders(NamedTuple):
    """`rung(taken)` is each ladder's next height; `inverse(height)` estimates `taken`."""

    rung: Callable[[Array], Array]
    inverse: Callable[[Array], Array] | None = None

    def below(self, level: Array, start: Array, stop: Array) -> Array:
        """How far each ladder is climbed, between `start` and `stop`, under an ordinal level."""
        level = jnp.broadcast_to(level, start.shape)

        def under(taken: Array) -> Array:
            return ordinal(self.rung(taken)) < level

        def halve(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
            low, high = bracket
            middle = _midpoint(low, high)
            passed = under(middle) & (middle < high)
            return jnp.where(passed, middle + 1, low), jnp.where(passed, high, middle)

        if self.inverse is None:
            return control.repeat_while(lambda ends: ends[0] < ends[1], halve, (start, stop))[0]
        guess = jnp.clip(jnp.round(self.inverse(_height(level))).astype(start.dtype), start, stop)
        return guess + ((guess < stop) & under(guess)).astype(start.dtype)

    def climb(self, start: Array, stop: Array, total: Array, priority: Array) -> Array:
        """Climb from `start` towards `stop`, lowest rung first, until the counts sum to `total`.

        Equal rungs go to the ladder of least `priority`: distinct 32-bit words.
        """
        near = self.approach(start, stop, total, priority)
        return self.step(near, start, stop, total, priority, _FEW)

    def step(
        self, near: Array, start: Array, stop: Array, total: Array, priority: Array, most: int
    ) -> Array:
        """`climb`, a rung at a time, up or down from counts that are at `most` so many away."""
        left = total - reductions.total(near)
        # Given a flag for the direction, LLVM would compute both ways.
        way, left = lanes.jointly((jnp.where(left < 0, -1, 1), abs(left)))
        end = jnp.where(way < 0, start, stop)
        rank = priority.astype(np.int32)
        end, order = lanes.jointly((end, jnp.where(way < 0, ~rank, rank)))

        def move(number: Array, taken: Array) -> Array:
            rungs = way.astype(float) * self.rung(taken + jnp.minimum(way, 0))
            rungs = jnp.where(taken == end, jnp.inf, rungs)
            next_one = control.kept_apart(reductions.least_by(rungs, order)[1])
            return jnp.where((order == next_one) & (number < left), taken + way, taken)

        steps = control.turns(jnp.minimum(left, most), most)
        return jnp.minimum(control.fori_loop(0, steps, move, near), stop)

    def approach(self, start: Array, stop: Array, total: Array, priority: Array) -> Array:
        """Counts on the way of `climb`, and within a few rungs of its end.

        The search is for a level, and then for a priority among the ladders that have a rung at
        that level. Each turn tries a guess, and moves an end of the bracket onto a rung.
        """
        rank, target = priority.astype(np.int32).astype(start.dtype), unsigned(total)
        beyond = np.iinfo(rank.dtype).max

        def far(summed: Array) -> Array:
            return jnp.where(summed < target, target - summed, summed - target) > _FEW

        def survey(counts: Array, search: _Search) -> tuple[Array, ...]:
            """The sum of `counts`, the rungs next above and under them, and how dense rungs are."""
            rungs = lanes.jointly([self.rung(counts), self.rung(counts - 1)])
            above, under = (jnp.where(search.ranking, rank, ordinal(own)) for own in rungs)
            begun = counts > search.start
            summed, above, under, density = reductions.reduce(
                lambda a, b: (_capped_sum(a[0], b[0]), *map(lax.min, a[1:3], b[1:3]), a[3] + b[3]),
                [
                    unsigned(counts),
                    jnp.where(counts < search.stop, above, beyond),
                    jnp.where(begun, ~under, beyond),
                    jnp.where(begun, 1 / (rungs[0] - rungs[1]), 0),
                ],
                [0, beyond, beyond, 0],
            )
            return summed, above, ~under, density

        def advance(search: _Search) -> _Search:
            turn, busy, ranking, guess, low, high, fewest, most, start, stop = search
            share = ((target - fewest).astype(float) - 0.5) / ((most - fewest).astype(float) - 1)
            level = ordinal(_height(low) * (1 - share) + _height(high) * share)
            level = jnp.where((turn < _NEWTON) & (low <= guess) & (guess <= high), guess, level)
            place = low.astype(float) * (1 - share) + high.astype(float) * share
            level = jnp.where(ranking, jnp.floor(place).astype(low.dtype), level)
            guessed = ((turn < _GUESSES) | (turn % 2 == 0)) & (low <= level) & (level <= high)
            level = jnp.where(guessed, jnp.minimum(level, high - 1), _midpoint(low, high))
            level = control.kept_apart(level)
            by_rank = jnp.where(rank <= jnp.broadcast_to(level, start.shape), stop, start)
            counts = lanes.computed_once(
                jnp.where(ranking, by_rank, self.below(level + 1, start, stop))
            )

            reached, above, under, density = survey(counts, search)
            short, over = busy & (reached <= target), busy & (reached > target)
            low = jnp.where(short, jnp.maximum(level + 1, above), low)
            high = jnp.where(over, jnp.minimum(level, under), high)
            missing = (target - reached).astype(start.dtype).astype(float)
            # Only rungs of one height, or of one ladder, are left between the two counts.
            narrowed = low >= high
            after = _Search(
                turn + 1,
                busy & far(reached) & ~(narrowed & ranking),
                ranking | narrowed,
                ordinal(_height(level) + missing / density),
                jnp.where(narrowed, first, low),
                jnp.where(narrowed, ~last, high),
                jnp.where(short, reached, fewest),
                jnp.where(over, reached, most),
                jnp.where(short, counts, start),
                jnp.where(over, counts, stop),
            )
            return lanes.jointly(after)

        fewest, most = capped_total(start), capped_total(stop)
        lowest = ordinal(jnp.where(start < stop, self.rung(start), jnp.inf))
        highest = ordinal(jnp.where(start < stop, self.rung(stop - 1), -jnp.inf))
        # A batch often goes mostly to one ladder, so the first guess is where one alone would end.
        end = start + (target - fewest).astype(start.dtype)
        alone = ordinal(jnp.where((start < end) & (end <= stop), self.rung(end - 1), jnp.inf))
        ends = lanes.jointly([lowest, ~highest, alone])
        low, high, alone, first, last = reductions.leasts([*ends, rank, ~rank])
        busy = far(fewest) & far(most) & (target < most)
        search = _Search(
            jnp.array(0), busy, jnp.zeros_like(busy), alone, low, ~high, fewest, most, start, stop
        )
        search = control.repeat_while(lambda search: search.busy, advance, search, stride=8)
        # If neither end is near, only one ladder has rungs between them.
        short = target - search.fewest
        left = jnp.broadcast_to(jnp.where(short > _FEW, short, 0).astype(start.dtype), start.shape)
        from_above = search.most - target <= jnp.minimum(short, _FEW)
        return jnp.where(from_above, search.stop, jnp.minimum(search.stop, search.start + left))


class _Search(NamedTuple):
    """The counts `start` sum to `fewest`, at most the total, and `stop` to `most`, at least it."""

    turn: Array
    busy: Array
    ranking: Array
    guess: Array  # Newton's
    low: Array
    high: Array
    fewest: Array
    most: Array
    start: Array
    stop: Array


def _capped_sum(a: Array, b: Array) -> Array:
    return a + jnp.minimum(b, ~a)


def capped_total(counts: Array) -> Array:
    """The sum of counts as an unsigned integer, which stops at its maximum rather than wrap."""
    return reductions.reduce(lambda a, b: (_capped_sum(a[0], b[0]),), [unsigned(counts)], [0])[0]
