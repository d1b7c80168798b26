"""Samplers that keep their law in float32, for counts up to 2^31 and for rare events."""

import functools
import math
import statistics
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandits._numerics import streams
from jbandits._numerics.compensated import deviance, finite_log, polynomial
from jbandits._xla import control, lanes

Proposal = Callable[[Array, Array], tuple[Array, Array]]  # two uniforms to (draw, accepted)


@lanes.runs_last
def uniform(key: Array, like: Array) -> Array:
    """One draw from (0, 1) for each entry of `like`."""
    _, word = streams.words_like(key, like)  # the second takes less work
    return streams.to_uniform(lanes.computed_once(word))


@functools.cache
def _inverse_erf_fit() -> np.polynomial.Polynomial:
    """`erfinv(x) / x` in terms of `sqrt(2 - log(1 - x^2))`, in which it is almost linear."""

    @np.vectorize
    def ratio(depth: float) -> float:
        x = math.sqrt(-math.expm1(2 - depth**2))
        return statistics.NormalDist().inv_cdf((1 + x) / 2) / math.sqrt(2) / x

    fit = np.polynomial.Chebyshev.interpolate(ratio, 14, np.sqrt([2, 18]))
    return fit.convert(fit.domain, np.polynomial.Polynomial)


@jax.custom_jvp
@lanes.runs_last
def inverse_erf(level: Array) -> Array:
    """Finite even where the level has rounded to 1 or -1."""
    edge = 1 - jnp.finfo(level.dtype).epsneg
    level = lanes.stored(lanes.at_least(lanes.at_most(level, edge), -edge))
    if level.dtype.itemsize > 4:
        return lanes.computed_once(lax.erf_inv(level))
    # In float32 this is closer than XLA's own, and some times faster on a CPU.
    fit = _inverse_erf_fit()
    shift, scale = map(float, fit.mapparms())
    # In one kernel, each step would wait for the last: a CPU overlaps only short chains.
    square = lanes.computed_once(2 - finite_log((1 - level) * (1 + level)))
    ratio = polynomial(fit.coef[::-1].tolist(), shift + scale * jnp.sqrt(square))
    return lanes.computed_once(level * ratio)


inverse_erf.defjvps(lambda change, x, _: change * math.sqrt(math.pi) / 2 * jnp.exp(x * x))


def _to_normal(uniform: Array) -> Array:
    return math.sqrt(2) * inverse_erf(2 * uniform - 1)


def normal(key: Array, like: Array) -> Array:
    return _to_normal(uniform(key, like))


def by_rejection(key: Array, propose: Proposal, pending: Array, start: Array) -> Array:
    """Fill the `pending` entries of `start` with their first accepted proposals."""

    def attempt(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        turn, pending, draws = carry
        first, second = streams.words_like(key, start, turn)
        proposal, accepted = propose(streams.to_uniform(first), streams.to_uniform(second))
        return turn + 1, pending & ~accepted, jnp.where(pending, proposal, draws)

    return control.repeat_while(
        lambda carry: carry[1], attempt, (jnp.array(1), pending, start), stride=4
    )[2]


def gamma(key: Array, shape: Array) -> Array:
    """Gamma draws of shape at least 1 (Marsaglia and Tsang 2000)."""
    mode = shape - 1 / 3
    spread = lax.rsqrt(9 * mode)

    def propose(u: Array, v: Array) -> tuple[Array, Array]:
        normal = _to_normal(u)
        step = spread * normal
        cube = (1 + step) ** 3
        excess = deviance(jnp.ones_like(cube), cube, step * (3 + step * (3 + step)))
        return mode * cube, ~(jnp.log(v) >= normal**2 / 2 - mode * excess)

    return by_rejection(key, propose, jnp.ones(shape.shape, bool), shape)


def log_gamma(key: Array, shape: Array) -> Array:
    """Logarithms of gamma draws of any shape from 0, where the draws would underflow."""
    return jnp.log(gamma(key, shape + 1)) + jnp.log(uniform(key, shape)) / shape
