"""Gaussian rewards: plain, clipped and truncated."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandits._base import checks
from jbandits._numerics import compensated, sampling
from jbandits._numerics.reductions import look_up
from jbandits._xla import lanes, spans
from jbandits.envs.base import BuiltIn, check_digits, interval, per_arm

_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(64)
_NEGLIGIBLE_LOG_DENSITY = 36


def _mass_and_mean(
    locs: Array, sigma: Array, low: Array, high: Array, upto: Array
) -> tuple[Array, Array]:
    """The mass and mean on `[low, upto]`, with the density's peak on `[low, high]` as unit.

    Quadrature stays accurate far in a tail and on a narrow interval, where closed forms cancel.
    """
    peak = jnp.clip(locs, low, high)
    distance = (peak - locs) / sigma
    drop = 2 * _NEGLIGIBLE_LOG_DENSITY
    reach = drop / (abs(distance) + jnp.sqrt(distance**2 + drop))
    first, last = (jnp.clip((end - peak) / sigma, -reach, reach) for end in (low, upto))
    nodes, node_weights = (jnp.asarray(x, float)[:, None] for x in (_NODES, _NODE_WEIGHTS))
    steps = ((first + last) / 2)[None] + ((last - first) / 2)[None] * nodes
    density = node_weights * jnp.exp(-steps * (steps / 2 + distance[None]))
    mean = peak + sigma * (density * steps).sum(axis=0) / density.sum(axis=0)
    return density.sum(axis=0) * (last - first) / 2, mean


def _clipped_shortfall(locs: Array, sigma: Array, low: Array, levels: Array) -> Array:
    levels = jnp.maximum(levels, low)
    mass, mean = _mass_and_mean(locs, sigma, low, levels, levels)
    peak_density = jax.scipy.stats.norm.pdf((jnp.clip(locs, low, levels) - locs) / sigma)
    below_low = lax.erfc((locs - low) / sigma / math.sqrt(2)) / 2
    return below_low * (levels - low) + mass * peak_density * (levels - mean)


@jax.jit
def _truncated_means(locs: Array, sigma: Array, low: Array, high: Array) -> Array:
    return _mass_and_mean(locs, sigma, low, high, high)[1]


@jax.jit
def _clipped_means(locs: Array, sigma: Array, low: Array, high: Array) -> Array:
    # Measured from the nearer end, which keeps a mean next to it accurate.
    from_high = high - _clipped_shortfall(locs, sigma, low, high)
    from_low = low + _clipped_shortfall(-locs, sigma, -high, -low)
    return jnp.where(2 * locs > low + high, from_high, from_low)


class Gaussian(BuiltIn):
    """Gaussian rewards. `sigma` is one number, or one for each arm."""

    means: Array
    sigma: Array

    def __init__(self, means: Any, sigma: Any = 1.0) -> None:
        self.means = checks.parameter(means, "means", 1)
        self.sigma = per_arm(sigma, "sigma", self.means, least=0)
        check_digits(means, "the means", self.sigma)

    @property
    def deviations(self) -> Array:
        """Each arm's standard deviation."""
        return self.sigma

    def draw(self, key: Array, arms: Array) -> Array:
        return look_up(self.means, arms) + look_up(self.sigma, arms) * sampling.normal(key, arms)


class _Confined(BuiltIn):
    locs: Array
    sigma: Array
    low: Array
    high: Array
    means: Array

    def _set_up(self, locs: Any, sigma: Any, low: Any, high: Any, true_means: Any) -> None:
        self.locs = checks.parameter(locs, "locs", 1)
        self.sigma = per_arm(sigma, "sigma", self.locs, above=0)
        check_digits(locs, "the locs", self.sigma)
        self.low, self.high = interval(low, high)
        self.means = true_means(self.locs, self.sigma, self.low, self.high)

    @property
    def bounds(self) -> tuple[Any, Any]:
        return self.low, self.high


class ClippedGaussian(_Confined):
    """Gaussian rewards, with those outside `[low, high]` moved to the nearer end."""

    def __init__(self, locs: Any, sigma: Any, low: Any = 0.0, high: Any = 1.0) -> None:
        self._set_up(locs, sigma, low, high, _clipped_means)

    def draw(self, key: Array, arms: Array) -> Array:
        plain = look_up(self.locs, arms) + look_up(self.sigma, arms) * sampling.normal(key, arms)
        return jnp.clip(plain, self.low, self.high)

    def shortfall(self, levels: Array) -> Array:
        return _clipped_shortfall(self.locs, self.sigma, self.low, levels)


class TruncatedGaussian(_Confined):
    """Gaussian rewards conditioned on `[low, high]`. `means` are those after truncation."""

    def __init__(self, locs: Any, sigma: Any, low: Any = -1.0, high: Any = 1.0) -> None:
        self._set_up(locs, sigma, low, high, _truncated_means)

    def draw(self, key: Array, arms: Array) -> Array:
        scale = self.sigma * math.sqrt(2)
        first, last = (lax.erf((end - self.locs) / scale) for end in (self.low, self.high))
        level = look_up(first, arms) + look_up(last - first, arms) * sampling.uniform(key, arms)
        inverted = look_up(self.locs, arms) + look_up(scale, arms) * sampling.inverse_erf(level)
        in_tail = (self.locs < self.low) | (self.locs > self.high)
        none = jnp.full_like(level, jnp.inf)
        tails = spans.if_any(in_tail, _draw_tails, none, self, key, arms, costly=True)
        return jnp.clip(jnp.where(tails < jnp.inf, tails, inverted), self.low, self.high)

    def shortfall(self, levels: Array) -> Array:
        levels = jnp.maximum(levels, self.low)
        mass, mean = _mass_and_mean(self.locs, self.sigma, self.low, self.high, levels)
        whole, _ = _mass_and_mean(self.locs, self.sigma, self.low, self.high, self.high)
        return mass / whole * (levels - mean)


def _draw_tails(rewards: Array, env: TruncatedGaussian, key: Array, arms: Array) -> Array:
    """Exponential proposals (Robert 1995), where inverting the distribution loses digits."""
    peak = jnp.clip(env.locs, env.low, env.high)
    distance = abs(peak - env.locs) / env.sigma
    best_step = 2 / (distance + jnp.sqrt(distance**2 + 4))
    rate = distance + best_step
    covered = jnp.expm1(-rate * (env.high - env.low) / env.sigma)
    laws = peak, jnp.sign(peak - env.locs) * env.sigma, best_step, rate, covered
    peak, unit, best_step, rate, covered = lanes.jointly([x[arms] for x in lanes.jointly(laws)])

    def propose(u: Array, v: Array) -> tuple[Array, Array]:
        step = -compensated.finite_log1p(u * covered) / rate
        return peak + unit * step, ~(jnp.log(v) > -((step - best_step) ** 2) / 2)

    return lanes.stored(sampling.by_rejection(key, propose, unit != 0, rewards))
