"""Beta and exponential rewards."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import betainc

from jbandits._base import checks
from jbandits._numerics import sampling, streams
from jbandits._numerics.reductions import look_up
from jbandits._xla import lanes
from jbandits.envs.base import BuiltIn, per_arm

_log_gamma = lanes.runs_last(lambda key, shape: sampling.log_gamma(key, lanes.stored(shape)))


class Beta(BuiltIn):
    """Beta rewards in [0, 1], with shapes `a` and `b` and means `a / (a + b)`."""

    a: Array
    b: Array
    means: Array

    def __init__(self, a: Any, b: Any) -> None:
        self.a = checks.parameter(a, "a", 1, above=0)
        self.b = per_arm(b, "b", self.a, above=0)
        a, b = checks.numbers(self.a, "a"), checks.numbers(self.b, "b")
        self.means = checks.leaf(a / (a + b))

    @property
    def bounds(self) -> tuple[Any, Any]:
        return 0.0, 1.0

    def draw(self, key: Array, arms: Array) -> Array:
        wins = _log_gamma(streams.derive(key, 0), look_up(self.a, arms))
        losses = _log_gamma(streams.derive(key, 1), look_up(self.b, arms))
        return jax.nn.sigmoid(wins - losses)

    def shortfall(self, levels: Array) -> Array:
        x = jnp.clip(levels, 0, 1)
        return levels * betainc(self.a, self.b, x) - self.means * betainc(self.a + 1, self.b, x)


class Exponential(BuiltIn):
    """Exponential rewards with the given `means`."""

    means: Array

    def __init__(self, means: Any) -> None:
        self.means = checks.parameter(means, "means", 1, above=0)

    @property
    def bounds(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    @property
    def deviations(self) -> Array:
        """Each arm's standard deviation."""
        return self.means

    def draw(self, key: Array, arms: Array) -> Array:
        return -look_up(self.means, arms) * jnp.log(sampling.uniform(key, arms))


class ClippedExponential(BuiltIn):
    """Exponential rewards of mean `scales`, with those above `high` moved to it."""

    scales: Array
    high: Array
    means: Array

    def __init__(self, scales: Any, high: Any = 1.0) -> None:
        self.scales = checks.parameter(scales, "scales", 1, above=0)
        self.high = checks.parameter(high, "high", above=0)
        xp = checks.namespace(self.scales, self.high)
        scales = xp.asarray(self.scales)
        self.means = checks.leaf(-scales * xp.expm1(-xp.asarray(self.high) / scales))

    @property
    def bounds(self) -> tuple[Any, Any]:
        return 0.0, self.high

    def draw(self, key: Array, arms: Array) -> Array:
        unclipped = -look_up(self.scales, arms) * jnp.log(sampling.uniform(key, arms))
        return jnp.minimum(unclipped, self.high)

    def shortfall(self, levels: Array) -> Array:
        levels = jnp.maximum(levels, 0)
        return levels + self.scales * jnp.expm1(-levels / self.scales)
