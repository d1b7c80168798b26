"""What a buffer must provide."""

import abc
from typing import Self

from jax import Array

from jbandits._base.pytree import Module
from jbandits.buffers.chunks import Chunk
from jbandits.buffers.points import Points
from jbandits.stats.kinf import Solution


class Buffer(Module):
    """A frozen pytree that holds every arm's rewards in arrays whose shapes never change."""

    @abc.abstractmethod
    def add(self, chunk: Chunk, bound: Array) -> Self:
        """The buffer with some more rewards, none of which is above `bound`."""

    @abc.abstractmethod
    def summary(self) -> tuple[Array, Array]:
        """Each arm's count and mean; the mean of no reward is 0."""

    def points(self) -> Points:
        """Each arm's rewards as values and weights."""
        raise ValueError(
            "this state holds only counts and means, not the rewards: a BoundedAgent keeps those"
        )

    def kinf(self, below: Array, thresholds: Array, bound: Array) -> Solution:
        """Kinf of each arm whose mean is `below` its threshold, and 0 for the others.

        There is one threshold for all arms, or one for each.
        """
        return self.points().kinf(below, thresholds, bound)

    @property
    def accepted(self) -> Array | None:
        """The only rewards that it takes, in increasing order. It then needs `add_counts`."""
        return None

    def add_counts(self, values: Array, counts: Array) -> Self:
        """Add `counts` of shape (values, arms). The increasing `values` are among `accepted`."""
        raise NotImplementedError(f"{type(self).__name__} lists its rewards, but has no add_counts")
