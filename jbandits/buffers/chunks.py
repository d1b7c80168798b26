"""Feed a batch of any size to a buffer, a fixed number of rewards at a time."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandits._numerics import reductions
from jbandits._xla import control, lanes, platforms, scatter, spans

T = TypeVar("T")

Source = Callable[[Array, Array], Array]
"""From the place of a chunk's first pull in its batch, and its arms, to its rewards."""

MAX_WIDTH = 1024
_DRAWN = 128
_ROUND = 8  # chunks have round widths, which more schedules share
_JOINED = 4  # drawn chunks that an accelerator takes as one, to report less often to the host


class Chunk(NamedTuple):
    """Rewards in order of arm. Padding comes last, with reward 0 and the arm past the end.

    Attributes:
        arms, rewards: one entry for each reward.
        repeats: how often each came, and 0 for padding; a mask if none came twice.
        counts: each arm's sum of the repeats.
        starts: the sum of the repeats before each arm's.
    """

    arms: Array
    rewards: Array
    repeats: Array
    counts: Array
    starts: Array

    @property
    def weighted(self) -> bool:
        return self.repeats.dtype != bool


def _even_width(size: Any) -> Any:
    """That of the fewest equal chunks that hold a positive number of pulls."""
    chunks = (size - 1) // _DRAWN + 1
    return ((size - 1) // (chunks * _ROUND) + 1) * _ROUND


class Layout(NamedTuple):
    """What is known of a batch's drawn chunks when compiling. A wider one only adds padding."""

    width: int = _DRAWN
    single: bool = False  # whether one chunk is sure to hold the batch

    @classmethod
    def of(cls, sizes: Any) -> "Layout":
        sizes = np.maximum(sizes, 1)
        return cls(int(_even_width(sizes).max()), single=bool(sizes.max() <= _DRAWN))


@lanes.runs_last
def _cut(
    counts: Array, ends: Array, first: Array, length: Array, *, width: int
) -> tuple[Array, Array, Array]:
    """The arms, counts and starts of the chunk that has `length` pulls from the `first` on.

    Its padding has the last arm.
    """
    starts, ends = (jnp.clip(x - first, 0, length) for x in (ends - counts, ends))
    counts, starts, ends = lanes.jointly((ends - starts, starts, ends))
    slots = lax.broadcasted_iota(int, (width, *first.shape), 0)
    return lanes.computed_once(reductions.count_up_to(ends[:-1], slots)), counts, starts


_running_total = lanes.runs_last(lambda x: lanes.computed_once(reductions.running_total(x)))


def _joined(rewards_of: Source, length: Array, first: Array, arms: Array) -> Array:
    """The rewards of several chunks of `length` pulls, end to end."""
    starts, slots = length * jnp.arange(_JOINED), jnp.arange(len(arms))
    own = arms[starts[:, None] + slots[None, : len(arms) // _JOINED]]
    return jax.vmap(rewards_of)(first + starts, own)[jnp.divmod(slots, length)]


def fold_drawn(
    step: Callable[[T, Chunk], T], start: T, counts: Array, rewards_of: Source, layout: Layout
) -> T:
    """Fold `step` over a batch that holds `counts` rewards of each arm, in order of arm.

    Where a batch is cut depends on its own size, so a resumed run is cut as the whole one is.
    """
    ends = _running_total(counts)

    def feed(source: Source, length: Array, width: int, number: Array, carry: T) -> T:
        arms, own, starts = _cut(counts, ends, number * length, length, width=width)
        real, rewards = jnp.arange(width) < starts[-1] + own[-1], source(number * length, arms)
        arms, rewards, real = lanes.stored(
            (jnp.where(real, arms, len(counts)), jnp.where(real, rewards, 0), real)
        )
        return step(carry, Chunk(arms, rewards, real, own, starts))

    def feed_all(source: Source, length: Array, width: int) -> T:
        turns = jnp.where(ends[-1] > 0, lax.div(ends[-1] - 1, length) + 1, 0)
        return spans.repeat(turns, functools.partial(feed, source, length, width), start)

    if layout.single:
        return feed(rewards_of, jnp.array(layout.width), layout.width, jnp.array(0), start)
    size = lanes.unsigned(jnp.maximum(ends[-1], 1))  # which is quicker to divide
    length = jnp.minimum(_even_width(size).astype(int), layout.width)
    joined = functools.partial(_joined, rewards_of, length)
    return platforms.either(
        cpu=lambda: feed_all(rewards_of, length, layout.width),
        other=lambda: feed_all(joined, _JOINED * length, _JOINED * layout.width),
    )


def fold_listed(
    step: Callable[[T, Chunk], T],
    start: T,
    arms: Array,
    rewards: Array,
    repeats: Array,
    num_arms: int,
    ordered: bool,
) -> T:
    """Fold `step` over rewards, of which those with no repeats are padding.

    If they are `ordered`, they are in order of arm already, with the padding last.
    """
    width, real = min(len(arms), MAX_WIDTH), repeats.astype(bool)
    rewards = lax.stop_gradient(rewards)  # JAX cannot differentiate a loop of unknown length
    entries = jnp.where(real, arms, num_arms), jnp.where(real, rewards, 0), repeats
    arms, rewards, repeats = (
        jnp.pad(x, (0, -len(x) % width), constant_values=padding).reshape(-1, width)
        for x, padding in zip(
            entries if ordered else lax.sort(entries, num_keys=1), (num_arms, 0, 0), strict=True
        )
    )

    def feed(number: Array, carry: T) -> T:
        own = lanes.row((arms, rewards, repeats), number)
        counts = scatter.add(jnp.zeros(num_arms, int), own[0], own[2].astype(int))
        return step(carry, Chunk(*own, counts, reductions.running_total(counts) - counts))

    return control.fori_loop(0, -(-control.highest(real.sum()) // width), feed, start)
