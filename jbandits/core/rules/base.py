"""What every rule provides."""

import abc
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbandits._base.pytree import Module
from jbandits.core import walk
from jbandits.core.faults import Fault

WALKED = 32
"""No rule chooses a larger batch pull by pull, if it has another way."""

SHORT_WALK = 20
"""The same limit for index rules, whose single pulls cost more."""

FAR = float(np.finfo(np.float32).max)


class Rule(Module):
    """One pull at a time, and optionally a faster way to the same counts.

    A subclass lists its arrays as fields, and needs only `choose`.
    """

    runs_last: ClassVar[bool] = False
    """Whether its methods accept arrays that carry the runs as last axes."""

    walked: ClassVar[int] = WALKED
    """The largest batch for which `choose` is faster than `share`."""

    @abc.abstractmethod
    def choose(self, key: Array, taken: Array) -> Array:
        """The next arm, given how often each was `taken` so far in this batch."""

    def share(self, key: Array, none_taken: Array, size: Array) -> Array:
        """Counts for a large batch, with the law of `size` calls of `choose`."""
        return walk.in_blocks(self, key, none_taken, size)

    def cut_short(self, key: Array, most: Array) -> Array | None:
        """Counts of at `most` so many pulls, if the rule ends a batch that the agent may size."""
        return None

    def among(self, available: Array) -> Self:
        """The rule without the other arms. By default it has heeded `state.available` itself."""
        return self

    def probabilities(self) -> Array | None:
        """Each arm's chance, if every pull is an independent draw."""
        return None

    def foregone(self, size: Array) -> tuple[Array, Array] | None:
        """For speed: whether the batch's counts are plain without choosing, and those counts."""
        return None

    def gatherable(self) -> "Rule":
        """For speed: the same rule as a pytree of arrays, which can answer `foregone`."""
        return self

    def prepared(self, most: int | None = None) -> "Rule":
        """For speed: the same rule, ready for a batch of at `most` so many pulls."""
        return self.gatherable()

    def faults(self, key: Array, counts: Array, size: Array) -> dict[Fault, Array]:
        """What may be wrong with the rule, given the `counts` that it chose."""
        return {}


def within(mask: Array | None, values: Array, otherwise: Any) -> Array:
    return values if mask is None else jnp.where(mask, values, otherwise)


def both(mask: Array | None, other: Array) -> Array:
    return within(mask, other, False)


def per_arm(values: Any, like: Array, name: str) -> Array:
    if jnp.shape(values) != like.shape:
        raise ValueError(f"{name} must have one value for each arm; got shape {jnp.shape(values)}")
    return values


def vector(values: Any, name: str) -> Array:
    values = jnp.asarray(values)
    return per_arm(values, values.ravel(), name)
