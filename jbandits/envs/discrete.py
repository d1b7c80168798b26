"""Rewards that take separate values."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbandits._base import checks
from jbandits._numerics import binomials, streams
from jbandits._numerics.reductions import look_up
from jbandits.envs.base import BuiltIn

_MAX_TRIALS = 10**4
_MAX_RATE = 1e6


class Categorical(BuiltIn):
    """Arm `a` pays `values[i]` with chance `probabilities[a][i]`."""

    values: Array
    chances: Array
    means: Array

    def __init__(self, values: Any, probabilities: Any) -> None:
        values = checks.numbers(checks.parameter(values, "values", 1), "values")
        chances = checks.parameter(probabilities, "probabilities", 2, least=0)
        xp = checks.namespace(values, chances)
        chances = xp.asarray(chances)
        if chances.shape[1] != len(values):
            raise ValueError(f"each arm needs {len(values)} probabilities; got {chances.shape[1]}")
        sums = chances.sum(axis=1, keepdims=True)
        chances = checks.require(chances, abs(sums - 1) < 1e-4, "probabilities must sum to 1", sums)
        order = xp.argsort(values)
        values, chances = xp.asarray(values)[order], (chances / sums)[:, order]
        values = checks.require(values, xp.diff(values) > 0, "values must be distinct", values[1:])
        self.values, self.chances = checks.leaf(values), checks.leaf(chances)
        self.means = checks.leaf((chances * values[None]).sum(axis=1))

    @property
    def bounds(self) -> tuple[Any, Any]:
        values = checks.numbers(self.values, "values")
        return values[..., 0], values[..., -1]

    @property
    def support(self) -> Array:
        return self.values

    @property
    def probabilities(self) -> Array:
        return self.chances

    def draw(self, key: Array, arms: Array) -> Array:
        # The rarest values come first, where the uniform draws are finest.
        order = jnp.argsort(self.chances, axis=1)
        ends = jnp.cumsum(jnp.take_along_axis(self.chances, order, axis=1), axis=1)

        def pick(arm: Array, u: Array) -> Array:
            return self.values[
                order[arm, jnp.minimum(jnp.searchsorted(ends[arm], u), len(self.values) - 1)]
            ]

        return jnp.vectorize(pick)(arms, streams.to_uniform(*streams.words_like(key, arms)))

    def shortfall(self, levels: Array) -> Array:
        return jnp.sum(self.chances * jnp.maximum(levels[:, None] - self.values[None], 0), axis=1)


class Bernoulli(Categorical):
    """Arm `a` pays 1 with chance `means[a]`, and else 0."""

    def __init__(self, means: Any) -> None:
        self.means = checks.parameter(means, "means", 1, least=0, most=1)
        xp = checks.namespace(self.means)
        wins = xp.asarray(self.means)
        self.values = checks.leaf(checks.reals([0, 1], "values"))
        self.chances = checks.leaf(xp.stack([1 - wins, wins], axis=1))

    def draw(self, key: Array, arms: Array) -> Array:
        u = streams.to_uniform(*streams.words_like(key, arms))
        return (u < look_up(self.means, arms)).astype(float)


class Binomial(Categorical):
    """Arm `a` pays the successes in `trials` tries of chance `chances[a]`."""

    def __init__(self, trials: int, chances: Any) -> None:
        trials = checks.static_count(trials, "trials", 1, _MAX_TRIALS)
        chances = checks.parameter(chances, "chances", 1, least=0, most=1)
        xp = checks.namespace(chances)
        p, wins = xp.asarray(chances, float)[:, None], np.arange(trials + 1.0)[None]
        ways = np.array([[math.log(math.comb(trials, k)) for k in range(trials + 1)]])
        logs = [xp.log(xp.where(q > 0, q, 1)) - xp.where(q > 0, 0, 1e30) for q in (p, 1 - p)]
        masses = xp.exp(ways + wins * logs[0] + (trials - wins) * logs[1])
        super().__init__(wins[0], masses / masses.sum(axis=1, keepdims=True))


class Poisson(BuiltIn):
    """Poisson counts with the given `means`, of at most a million."""

    means: Array

    def __init__(self, means: Any) -> None:
        self.means = checks.parameter(means, "means", 1, least=0, most=_MAX_RATE)

    @property
    def bounds(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    @property
    def deviations(self) -> Array:
        """Each arm's standard deviation."""
        return jnp.sqrt(self.means)

    def draw(self, key: Array, arms: Array) -> Array:
        # The binomial limit, within mean / trials in total variation. In float32 the stock
        # sampler is further off, as it subtracts large log-factorials.
        trials = jnp.full(arms.shape, checks.max_count() // 2 + 1)
        means = look_up(self.means, arms)
        misses = trials.astype(float) - means
        return binomials.binomial(key, trials, means, misses, turns=False).astype(float)
