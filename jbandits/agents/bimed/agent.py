"""BIMED as users get it: the rule of `rule.py`, in its fast forms."""

from typing import Any

import jax  # noqa: F401 (the example uses it)
import jax.numpy as jnp
from jax import Array

from jbandits._base import checks
from jbandits.agents.bimed import fast
from jbandits.agents.bimed.rule import PlainBIMED
from jbandits.core import calls
from jbandits.core.rules import Rule
from jbandits.core.state import State


class BIMED(PlainBIMED):
    """Batched IMED, for rewards with a known upper bound.

    When a batch of `B` pulls opens, arm `a` has `s_a` of the `t` pulls so far and a Kinf of
    `k_a` to the largest mean, and `x = log(t + B) / log(t)`. As its count `n_a` grows from
    `s_a`, its index is `n_a k_a + x log(max(s_a, 1))`, and it is open while `s_a = 0` or
    `n_a <= ceil(x s_a) + 1`. `BIMEDRule.choose` states how each pull follows.

    >>> agent = BIMED(num_arms=2, bound=1.0)
    >>> state = agent.batchupdate(agent.init(), [0, 0, 1, 1], [0.1, 0.3, 0.8, 0.9])
    >>> counts, state = agent.allocate(jax.random.key(0), state, 100)
    >>> counts.tolist()
    [0, 100]
    """

    def rule(self, key: Array, state: State, size: Array) -> Rule:
        return fast.Opening.of(self.plain_rule(state, size))

    def barring_kinf(self, state: State, below: Array, size: Array) -> Array:
        return fast.barring_kinf(state.pulls, below, size)

    def indexes(self, state: State, size: Any = 0) -> Array:
        """Each arm's index as a batch of `size` opens; by default `x` is 1."""
        return self._indexes(state, checks.counts(size, "size", 0))

    @calls.method
    def _indexes(self, state: State, size: Array) -> Array:
        return self.plain_rule(state, size).index(jnp.zeros_like(state.pulls))
