"""The public functions under JAX's strictest checks, and on hostile numbers, in both precisions."""

import contextlib

import jax
import numpy as np
import pytest
from helpers import fed, keys, slow_except

import jbandits as jb
from jbandits.agents import names

MEANS = np.array([0.1, 0.2, 0.3])
VARIANTS = ["klucb:family=kinf", "thompson:family=gaussian", "npts:alpha=0.5", "bimed:capacity=300"]


@contextlib.contextmanager
def strictly(x64):
    with (
        jax.enable_x64(x64),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
        jax.debug_key_reuse(True),
    ):
        yield


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("text", slow_except([*names.NAMES, *VARIANTS], "bimed"))
def test_agents_trace_strictly(text, x64):
    with strictly(x64):
        sizes = jb.schedules.baba(3, 700) if text == "baba" else [5, 100]
        agent = names.build(text, 3, sizes=sizes, means=MEANS)
        env = jb.envs.Bernoulli(MEANS) if x64 else jb.envs.ClippedGaussian(MEANS, 0.2)
        trace = jax.eval_shape(
            jax.vmap(lambda key: jb.rollout(key, agent, env, sizes, delay=1)), keys(4)
        )
    assert trace.regret.dtype == (np.float64 if x64 else np.float32)
    assert trace.pulls.dtype == (np.int64 if x64 else np.int32)


@pytest.mark.exhaustive
@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("build", [jb.BIMED, jb.recommended])
def test_hostile_states_give_whole_batches_and_no_nan(build, x64):
    rng = np.random.default_rng(0)
    with jax.enable_x64(x64):
        for _ in range(200):
            scale = float(np.float32(10 ** rng.uniform(-20, 20)))
            bound = scale * rng.choice([0, 1, -1, 2**20])
            agent = build(3, bound)
            gaps = rng.choice([0, 1, 0.5, 1e-7, 1e7, rng.random()], rng.integers(1, 4))
            state = fed(
                agent,
                [
                    bound - scale * rng.choice(gaps, rng.choice([0, 1, 2, 40, 300]))
                    for _ in range(3)
                ],
            )
            state = state._replace(pulls=state.pulls * int(rng.choice([1, 1, 10**5])))
            size = int(10 ** rng.uniform(1.6, 12 if x64 and rng.random() < 0.1 else 7))
            counts = np.int64(agent.allocate(jax.random.key(size % 1000), state, size)[0])
            assert (counts.sum(), counts.min() >= 0) == (size, True)
            assert (np.asarray(agent.divergences(state)) >= 0).all()
