"""Wright's omega function, which inverts IMED's index."""

import jax.numpy as jnp
from jax import Array

from jbandits._numerics.compensated import finite_log
from jbandits._xla import lanes


def wright_omega(x: Array) -> Array:
    """The `w` for which `w + log(w) = x`; 0 or NaN where it would underflow."""
    power, log = jnp.exp(x), finite_log(x)
    pade = power * (6 + 8 * power) / (6 + power * (14 + 5 * power))
    w = lanes.computed_once(jnp.where(x > 1, x - log + log / x, pade))
    # Each step raises the error to the fourth power (Fritsch, Shafer and Crowley 1973).
    for _ in range(x.dtype.itemsize // 4):
        step = (x - w - finite_log(w)) / (1 + w)
        bend = step / (2 * (1 + w) * (1 + 2 / 3 * step) - 2 * step)
        w *= 1 + step * (1 + bend)
    return lanes.computed_once(w)
