"""Outside figures, and slow plain versions of the rules to test against."""

import json
import math
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.optimize import brentq

import jbandits as jb


def reference(name):
    lines = (Path(__file__).parent / "reference" / f"{name}.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def slow_except(cases, *quick):
    """The cases of a parametrized test, all marked `slow` but for the `quick` ones."""
    return [pytest.param(case, marks=() if case in quick else pytest.mark.slow) for case in cases]


def exhaustive_except(cases, *slow, quick=()):
    """`slow_except` the `quick` cases, with all others but the `slow` ones `exhaustive`."""
    marks = dict.fromkeys(slow, pytest.mark.slow) | dict.fromkeys(quick, ())
    return [pytest.param(case, marks=marks.get(case, pytest.mark.exhaustive)) for case in cases]


def keys(count, seed=0):
    return jax.random.split(jax.random.key(seed), count)


def fed(agent, histories):
    """The state after each arm's rewards came in."""
    arms = np.repeat(np.arange(len(histories)), [len(history) for history in histories])
    return agent.batchupdate(agent.init(), arms, np.concatenate([[], *histories]))


def exact_kinf(rewards, threshold, bound):
    """Kinf in float64, by SciPy's root finder."""
    rewards, threshold, bound = np.float64(rewards), float(threshold), float(bound)
    if rewards.mean() >= threshold:
        return 0.0
    if threshold >= bound:
        return math.inf
    z, top = (threshold - rewards) / (bound - threshold), 1 - 1e-13

    def slope(dual):
        return np.mean(z / (1 + dual * z))

    dual = top if slope(top) >= 0 else brentq(slope, 0, top, xtol=1e-16)
    return np.log1p(dual * z).mean()


def agent_with(make_rule, num_arms=3, **members):
    """A user's agent, from a function of the state and the size to a rule."""
    rule = {"rule": lambda self, key, state, size: make_rule(state, size)}
    return type("Own", (jb.Agent,), rule | members)(num_arms)


def assert_same_mean(ours, mean, sd, draws):
    """Within 4 standard errors of a mean over that many draws."""
    error = np.sqrt(np.var(ours, axis=0) / len(ours) + np.square(sd) / draws)
    assert (abs(np.mean(ours, axis=0) - mean) <= 4 * error + 1e-3).all(), (ours.mean(0), mean)


def assert_same_law(ours, theirs):
    """Each column's mean and spread agree."""
    ours, theirs = np.float64(ours), np.float64(theirs)
    assert_same_mean(ours, theirs.mean(axis=0), theirs.std(axis=0), len(theirs))
    centre = theirs.mean(axis=0)
    spread = abs(theirs - centre)
    assert_same_mean(abs(ours - centre), spread.mean(axis=0), spread.std(axis=0), len(theirs))


@jax.jit
def allocations(agent, batch_keys, state, size):
    return jax.vmap(lambda key: agent.allocate(key, state, size)[0])(batch_keys)


@jax.jit(static_argnums=3)
def listed_counts(agent, batch_keys, state, size):
    return jax.vmap(lambda key: agent.batchplay(key, state, size)[1].pulls - state.pulls)(
        batch_keys
    )
