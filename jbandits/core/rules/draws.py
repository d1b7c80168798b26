"""Rules whose pulls are independent draws."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jbandits._numerics import binomials, reductions, streams
from jbandits._numerics.lots import random_among, random_least, random_weighted
from jbandits.core import shares
from jbandits.core.faults import Fault
from jbandits.core.rules.base import FAR, Rule, both, per_arm, vector, within


class LargestDraw(Rule):
    """Pull the arm with the largest of fresh draws.

    Attributes:
        draw: maps a key to one score for each arm.
        pulls: each arm's pulls when the batch opens, if those never pulled come first, in turn.
        chances: optional, for speed: maps a mask of arms to each one's chance of drawing the
            largest among them. A batch of any size then takes a fixed number of steps.
        sure: if false, the `chances` may be NaN, and that batch is drawn pull by pull.
        allowed: optional: the arms that it may pull.
    """

    draw: Callable[[Array], Array]
    pulls: Array | None = None
    chances: Callable[[Array | None], Array] | None = None
    sure: bool = eqx.field(default=True, static=True)
    allowed: Array | None = None

    def _largest(self, key: Array) -> Array:
        """-1 if a draw is NaN."""
        draws = jnp.maximum(self.draw(streams.derive(key, 1)).astype(float), -FAR)
        scores = within(self.allowed, -draws, jnp.inf)
        return jnp.where(jnp.isnan(scores).any(), -1, random_least(streams.derive(key, 0), scores))

    def _unpulled(self, taken: Array) -> Array:
        if self.pulls is None:
            return jnp.zeros(taken.shape, bool)
        return both(self.allowed, self.pulls + taken == 0)

    def choose(self, key: Array, taken: Array) -> Array:
        pulled, arm = reductions.least_by(
            jnp.where(self._unpulled(taken), 0, 1), reductions.positions(taken)
        )
        return jnp.where(pulled == 0, arm, self._largest(key))

    def share(self, key: Array, none_taken: Array, size: Array) -> Array:
        new = self._unpulled(none_taken).astype(int)
        forced = jnp.where(reductions.running_total(new) <= size, new, 0)
        left = size - reductions.total(forced)
        if self.chances is None:
            return shares.by_draws(key, self._largest, forced, left)
        chances = self.chances(self.allowed)
        if self.sure:
            return forced + binomials.multinomial(key, left, chances)
        at_once = jnp.where(jnp.isnan(chances).any(), 0, left)
        counts = forced + binomials.multinomial(key, at_once, jnp.where(chances > 0, chances, 0))
        return shares.by_draws(key, self._largest, counts, left - at_once)

    def among(self, available: Array) -> Self:
        return dataclasses.replace(self, allowed=both(self.allowed, available))

    def probabilities(self) -> Array:
        if self.chances is None:
            return shares.frequencies(self._largest, self.draw, jnp.array(True))
        chances = self.chances(self.allowed)
        if self.sure:
            return chances
        unknown = jnp.isnan(chances).any()
        return jnp.where(unknown, shares.frequencies(self._largest, self.draw, unknown), chances)

    def faults(self, key: Array, counts: Array, size: Array) -> dict[Fault, Array]:
        draws = per_arm(self.draw(key), counts, "the draw")
        lost = reductions.total(counts) != size
        # Draws are not read while an arm has yet to be pulled.
        read = ~self._unpulled(jnp.zeros_like(counts)).any()
        return {Fault.NAN_DRAW: lost | (read & both(self.allowed, jnp.isnan(draws)))}


class Random(Rule):
    """Draw each pull afresh, with chances in proportion to `weights`: numbers, or a mask.

    Attributes:
        weights: one for each arm. They need not sum to 1; by default they are equal.
        allowed: optional: the arms that it may pull.
    """

    runs_last: ClassVar[bool] = True
    weights: Array

    def __init__(self, weights: Any = None, allowed: Any = None) -> None:
        weights = vector(allowed if weights is None else weights, "the weights")
        if allowed is not None:
            weights = jnp.where(jnp.asarray(allowed), weights, jnp.zeros_like(weights))
        self.weights = weights

    def choose(self, key: Array, taken: Array) -> Array:
        if per_arm(self.weights, taken, "the weights").dtype == bool:
            return random_among(key, self.weights)
        return random_weighted(key, self.probabilities())

    def share(self, key: Array, none_taken: Array, size: Array) -> Array:
        chances = per_arm(self.probabilities(), none_taken, "the weights")
        return binomials.multinomial(key, size, jnp.where(chances > 0, chances, 0))

    def among(self, available: Array) -> Self:
        return type(self)(self.weights, available)

    def probabilities(self) -> Array:
        weights = self.weights.astype(float)
        weights /= jnp.maximum(reductions.most(weights), jnp.finfo(weights.dtype).tiny)
        return weights / jnp.maximum(reductions.total(weights), 1)

    def faults(self, key: Array, counts: Array, size: Array) -> dict[Fault, Array]:
        weights = self.weights.astype(float)
        return {
            Fault.BAD_WEIGHTS: ~(jnp.isfinite(weights) & (weights >= 0)),
            Fault.NO_ARM: ~(weights > 0).any(),
        }
