"""One arm drawn by lot."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbandits._numerics import compensated, reductions, streams
from jbandits._xla import lanes
from jbandits._xla.sparse import Listing


def random_least(key: Array, scores: Array) -> Array:
    """The arm of least score; uniformly among those that tie."""
    arms = reductions.positions(scores)
    return reductions.least_by(scores, streams.stir(key, arms), arms)[2]


def random_among(key: Array, allowed: Array) -> Array:
    """One of the `allowed` arms; uniformly, and apart from `random_least` with the same key."""
    arms = reductions.positions(allowed)
    return reductions.least_by(jnp.where(allowed, 0, 1), streams.stir(key, arms, stream=1), arms)[2]


def _below(size: Array, word: Array) -> Array:
    """The top of `word` x `size`, in 15-bit halves, so that nothing overflows."""
    size = size.astype(np.uint32)
    return ((word >> 17) * size + (((word & 0x7FFF) * size) >> 15)) >> 15


class Pool(NamedTuple):
    """Arms from which many draws are made."""

    ranks: Array  # how many members there are up to each arm

    @classmethod
    def of(cls, members: Array) -> "Pool":
        return cls(reductions.ranks(members))

    def pick(self, word: Array, labels: Array) -> Array:
        """Rising `labels`, of which that of the member drawn by a random word is the least."""
        reached = self.ranks > _below(self.ranks[-1], word).astype(int)
        return jnp.where(reached, labels, np.iinfo(labels.dtype).max)


def member(listing: Listing, word: Array) -> Array:
    """The arm that a `Pool` of the same members picks."""
    return lanes.row(listing.positions, _below(listing.length, word))


def random_weighted(key: Array, chances: Array) -> Array:
    """An arm by its chance: the winner of a race of exponential times."""
    times = -compensated.log1p(-streams.to_uniform(*streams.words_like(key, chances)))
    return reductions.argleast(
        lanes.computed_once(jnp.where(chances > 0, times / chances, jnp.inf))
    )
