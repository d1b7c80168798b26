"""What a buffer holds, as its reader sees it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jbandits._numerics import reductions
from jbandits.stats import kinf as solver


class Points(NamedTuple):
    """Each arm's rewards as weighted points.

    Attributes:
        values: shape (arms, slots).
        weights: how many rewards each value stands for; 0 marks padding.
        exact: for each arm, whether the values are still the rewards themselves.
    """

    values: Array
    weights: Array
    exact: Array

    def kinf(self, below: Array, thresholds: Array, bound: Array) -> solver.Solution:
        """Kinf of each arm whose mean is `below` its threshold, and 0 for the others."""
        z = solver.shortfalls(self.values, jnp.full(below.shape, thresholds)[..., None], bound)
        return solver.solve(solver.over_points(z, self.shares), below, thresholds, bound)

    @property
    def shares(self) -> Array:
        """The weights, scaled to sum to 1 for each arm that has a reward."""
        return self.weights / jnp.maximum(reductions.total(self.weights, axis=1), 1)[:, None]
