"""IMED, the Indexed Minimum Empirical Divergence algorithm (Honda and Takemura 2015)."""

from typing import Any

import jax  # noqa: F401 (the example uses it)
import jax.numpy as jnp
from jax import Array

from jbandits._numerics import reductions
from jbandits._numerics.omega import wright_omega
from jbandits.agents.families import FamilyAgent
from jbandits.core import calls
from jbandits.core.rules import LeastIndex
from jbandits.core.state import State


class IMED(FamilyAgent):
    """Pull the arm of least `n k + log n`: `n` counts its pulls, those of this batch too, and
    `k` is its divergence to the largest mean.

    >>> agent = IMED(num_arms=2, family="gaussian", sigma=0.5)
    >>> state = agent.batchupdate(agent.init(), [0, 1], [0.0, 1.0])
    >>> agent.allocate(jax.random.key(0), state, 1000)[0].tolist()
    [2, 998]
    """

    def rule(self, key: Array, state: State, size: Array) -> LeastIndex:
        return imed_rule(state, self.batch_kinf(state))

    def barring_kinf(self, state: State, below: Array, size: Array) -> Array:
        return barring_divergence(state.pulls, below, size)

    @calls.method
    def indexes(self, state: State) -> Array:
        """Each arm's index as a batch opens."""
        pulls = state.pulls.astype(float)
        return pulls * self.divergences(state) + jnp.log(jnp.maximum(pulls, 1))


def barring_divergence(pulls: Array, below: Array, size: Array, handicap: Any = 1) -> Array:
    """With more, an arm's index is above any that an arm of divergence 0 reaches in the batch."""
    counts = jnp.maximum(pulls, 1).astype(float)
    reach = reductions.least(jnp.where(below, jnp.inf, counts)) + size.astype(float)
    return jnp.log(reach / (counts * handicap)) / counts


def imed_rule(state: State, divergences: Array, handicaps: Array | None = None) -> LeastIndex:
    """The rule of least `n k + log n`, plus the logarithm of any `handicaps`."""
    # Measured from the largest count, the logarithms of close rivals keep their digits.
    most = jnp.maximum(reductions.most(jnp.where(state.available, state.pulls, 0)), 1)
    scale = most.astype(float) if handicaps is None else most.astype(float) / handicaps

    def index(n: Array) -> Array:
        return n * divergences + jnp.log(n / scale)

    def inverse(level: Array) -> Array:
        k = jnp.clip(divergences, 1e-30, 1e30)
        w = wright_omega(level + jnp.log(k * scale))  # n k
        return jnp.where(w > 1, w / k, scale * jnp.exp(level - jnp.where(w > 0, w, 0)))

    return LeastIndex(state.pulls, index, inverse)
