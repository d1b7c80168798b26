"""Any number of rewards as 64 weighted points.

A reward `x` sits at `position = (centre - x) / unit`, where `centre` is near the arm's mean
and `unit` is its distance to the bound, so the bound is at -1. Kinf's objective is a logarithm
of the distance to the bound, and the bins are spaced by the square root of that logarithm:
narrow near the mean, where Kinf is small, and ever wider away from it. A bin keeps its count
and three moments, and is read as the two points that share them (its Gauss rule).
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandits._numerics import compensated, reductions
from jbandits._numerics.reductions import look_up
from jbandits._xla import lanes, scatter
from jbandits.buffers.sums import Sums

_HIGHER_BINS, _LOWER_BINS = 20, 12  # of rewards higher and lower than the centre
_HIGHER_STEP, _LOWER_STEP = 0.19, 0.27
BINS = _HIGHER_BINS + _LOWER_BINS
POINTS = 2 * BINS

_EDGES = np.concatenate(
    [
        [-1.0],
        np.expm1(-((np.arange(_HIGHER_BINS - 1, 0, -1) * _HIGHER_STEP) ** 2)),
        np.expm1((np.arange(_LOWER_BINS) * _LOWER_STEP) ** 2),
        [np.inf],
    ]
)


def _origin(low: Array, high: Array) -> Array:
    """A bin's moments are about its edge nearer the centre, or about the bound if it holds that."""
    return jnp.where((high <= 0) & (low > -1), high, low)


@lanes.runs_last
def _locate(positions: Array) -> tuple[Array, Array]:
    """Each position's bin, and its offset there."""
    bins, low, high = reductions.bracket(_EDGES, positions)
    return bins, positions - _origin(low, high)


def _moments(offsets: Array, weights: Array | None = None) -> Array:
    """The weighted powers 0 to 3. Stacking them would take six times as long."""

    def factor(ones: int) -> Array:
        repeated = jnp.broadcast_to(offsets[..., None], (*offsets.shape, 4 - ones))
        return lax.pad(repeated, 1.0, [(0, 0, 0)] * offsets.ndim + [(ones, 0, 0)])

    powers = factor(1) * factor(2) * factor(3)
    return powers if weights is None else weights[..., None] * powers


_add_moments = scatter.adding(_moments)


def _gauss_rules(moments: Sequence[Array]) -> tuple[Array, Array, Array, Array]:
    """Each bin's two points `middle -+ radius`, which weigh `(1 +- lean) count / 2`."""
    count, first, second, third = moments
    share = 1 / jnp.maximum(count, 1e-30)
    first, second, third = first * share, second * share, third * share
    # In units of the offsets' own size: under a loose bound, their products would underflow.
    scale = lax.rsqrt(jnp.where(second > 1e-30, second, jnp.inf))
    mean, cubes = first * scale, third * scale * scale * scale
    variance = 1 - mean**2
    spread = (variance > 8 * jnp.finfo(variance.dtype).eps) & (scale > 0)
    skew = jnp.where(spread, (cubes - mean * (3 * variance + mean**2)) / (2 * variance), 0)
    radius, unit = jnp.sqrt(skew**2 + jnp.where(spread, variance, 0)), second * scale
    return first + skew * unit, radius * unit, jnp.where(spread, skew / radius, 0), count


class Bins(NamedTuple):
    """The bins of one arm, or of every arm along a first axis."""

    centre: Array
    bound: Array
    settled: Array  # the count and three moments, of shape (BINS, 4)
    recent: Array  # the same; new rewards land here, among small numbers that round little

    @property
    def unit(self) -> Array:
        resolution = abs(self.bound) * jnp.finfo(self.bound.dtype).eps + 1e-30
        return jnp.maximum(self.bound - self.centre, resolution)

    @classmethod
    def empty(cls, num_arms: int) -> "Bins":
        shape = (num_arms, BINS, 4)
        return cls(jnp.zeros(num_arms), jnp.ones(num_arms), jnp.zeros(shape), jnp.zeros(shape))

    def off_centre(self, means: Array) -> Array:
        """Which arms' means have left the narrowest bins."""
        return abs(means - self.centre) > 0.15 * self.unit

    def add(self, used: Array, arms: Array, rewards: Array, weights: Array | None) -> "Bins":
        """Add the rewards of the arms whose bins are `used`. Arms past the end are padding."""
        tables = lanes.stored((self.centre, jnp.where(used, self.unit, -1)))
        centre, unit = (look_up(table, arms) for table in tables)
        positions = (centre - rewards) / unit
        arms, positions = lanes.stored((jnp.where(unit < 0, len(used), arms), positions))
        bins, offsets = _locate(positions)
        entries = [offsets] if weights is None else [offsets, weights]
        recent = _add_moments(lax.collapse(self.recent, 0, 2), arms * BINS + bins, *entries)
        return self._replace(recent=recent.reshape(self.recent.shape))

    def settle(self) -> "Bins":
        """Move the recent moments into the settled ones, losing no digit."""
        pair = lanes.jointly(compensated.two_sum(self.settled.ravel(), self.recent.ravel()))
        settled, recent = (x.reshape(self.settled.shape) for x in pair)
        return self._replace(settled=settled, recent=recent)

    def points(self, sums: Sums) -> tuple[Array, Array]:
        """One arm's values and weights, given the exact sums of its rewards."""
        moments = lanes.jointly(jnp.unstack(self.settled + self.recent, axis=1))
        middle, radius, lean, held = lanes.computed_once(  # twice over, for a bin's two points
            [jnp.concatenate([x, x]) for x in lanes.jointly(_gauss_rules(moments))]
        )
        low, high = (jnp.asarray(np.tile(ends, 2), float) for ends in (_EDGES[:-1], _EDGES[1:]))
        sides = jnp.asarray(np.repeat([-1, 1], BINS), float)
        positions = jnp.clip(_origin(low, high) + (middle + sides * radius), low, high)
        weights = held / 2 * jnp.maximum(1 - sides * lean, 0)

        # Stretch the distances to the bound by what rounding took from the mean.
        moment, mass = reductions.sums([weights * positions, weights])
        rounding = sums.mean_below(self.centre) / self.unit - moment / jnp.maximum(mass, 1)
        positions += (1 + positions) * rounding
        return jnp.minimum(self.centre - self.unit * positions, self.bound), weights
