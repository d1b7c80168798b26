"""Whatever a JAX user does by default works, and puts only public JAX into their program."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import agent_with

import jbandits as jb
from jbandits._xla import platforms

KEY = jax.random.key(0)
COINS = jb.envs.Bernoulli([0.2, 0.5, 0.8])
PROGRAMS = int(os.environ.get("JBANDITS_PROGRAMS", "11"))  # one for each form


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", range(0, PROGRAMS, 11))
def test_random_programs_equal_their_eager_forms(first):
    script = Path(__file__).with_name("programs.py")
    subprocess.run([sys.executable, script, str(first), str(first + 11)], check=True)


@pytest.mark.slow
def test_large_continuous_batches_work_under_shard_map():
    env, keys = jb.envs.TruncatedGaussian([0.2, 0.8], 0.5), jax.random.split(KEY, 2)
    runs = jax.vmap(lambda key: jb.rollout(key, jb.UCB(2), env, [200] * 3).state.means)
    mesh = jax.make_mesh((1,), ("runs",), (jax.sharding.AxisType.Auto,))
    each = jax.shard_map(runs, mesh=mesh, in_specs=jax.P("runs"), out_specs=jax.P("runs"))
    np.testing.assert_allclose(jax.jit(each)(keys), jax.jit(runs)(keys), rtol=1e-6)


@pytest.mark.exhaustive
def test_a_batch_and_a_simulation_may_be_sharded_in_any_way():
    code = """
import jax, jax.numpy as jnp, jbandits as jb
jax.config.update("jax_num_cpu_devices", 2)
agent, env = jb.BIMED(3), jb.envs.Bernoulli([0.2, 0.5, 0.8])
expected = jb.simulate(jb.UCB(3), env, [4] * 3, 40).pulls
for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
    mesh = jax.make_mesh((2,), ("d",), (kind,))
    batch = jax.device_put((jnp.array([0, 1, 2, 2]), jnp.arange(4) / 4), jax.NamedSharding(mesh, jax.P("d")))
    for update in (agent.batchupdate, jax.jit(agent.batchupdate)):
        assert update(agent.init(), *batch).means.tolist() == [0, 0.25, 0.625]
    with jax.set_mesh(mesh):
        state = jax.jit(agent.batchupdate)(agent.init(), *batch)
        assert agent.allocate(jax.random.key(0), state, 9)[0].sum() == 9
        assert jax.jit(jb.klinf)(batch[1], 0.8) > 0
        assert (jb.simulate(jb.UCB(3), env, [4] * 3, 40).pulls == expected).all()
        assert len(jb.stateful.Stateful(jb.UCB(3)).batchplay(5)) == 5
    means = jax.device_put(jnp.array([[0.2, 0.9], [0.5, 0.6]]), jax.NamedSharding(mesh, jax.P("d")))
    def ask(rewards):
        given = {"lower": 0, "bound": 1, "weights": [40, 40]}
        verdict = jb.confidence.stopping_rule([0, 1], rewards, 2, **given)
        return verdict.established, jb.confidence.intervals([0, 1], rewards, 2, **given)
    each = jax.shard_map(jax.vmap(ask), mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P("d"))
    for program in (jax.vmap(ask), each):
        assert jax.jit(program)(means)[0].tolist() == [True, False]
with jax.default_device(jax.devices()[1]):
    assert (jb.simulate(jb.UCB(3), env, [4] * 3, 40).pulls == expected).all()
"""  # noqa: E501
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_known_values_inside_jit_work_and_leave_only_public_jax():
    agent = jb.BIMED(3)

    @jax.jit
    def program(rewards):
        state = agent.batchupdate(agent.init(), [0, 1], [0.5, 0.25])
        _, state = agent.batchplay(jax.random.key(0), state, 3)
        return jb.rollout(jax.random.key(0), agent, COINS, [4, 4], state=state).pulls + rewards

    assert program(0).sum() == 13
    text = program.lower(0).as_text()
    marks = set(re.findall(r"custom_call @(\w+)", text))
    assert "frontend_attributes" not in text
    assert marks <= {"xla_ffi_python_cpu_callback"}  # the checks of the traced state
    run = jax.jit(jax.vmap(lambda key: jb.rollout(key, agent, COINS, [4, 400]).pulls))
    assert "custom_call" not in run.lower(jax.random.split(KEY, 100)).as_text()


@pytest.mark.parametrize("generator", ["rbg", "unsafe_rbg"])
def test_any_default_generator_will_do(generator):
    agent, expected = jb.Uniform(3), jb.simulate(jb.Uniform(3), COINS, [9], 8).pulls
    with jax.default_prng_impl(generator):
        assert len(jb.stateful.Stateful(agent).batchplay(5)) == 5
        raw, typed = (
            agent.allocate(key, agent.init(), 999)[0]
            for key in (jax.random.PRNGKey(1), jax.random.key(1))
        )
        np.testing.assert_array_equal(raw, typed)
        np.testing.assert_array_equal(jb.simulate(agent, COINS, [9], 8).pulls, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("numpy_rank_promotion", "raise"),
        ("default_matmul_precision", "highest"),
        ("default_prng_impl", "rbg"),
        ("enable_x64", True),
        ("debug_key_reuse", True),
    ],
)
def test_simulate_works_under_the_callers_settings(setting, value):
    seen = set()

    def note(result):
        seen.add(getattr(jax.config, f"jax_{setting}"))
        return result

    with getattr(jax, setting)(value):
        agent = agent_with(lambda state, size: note(jb.rules.Random(jnp.ones(3, bool))))
        jb.simulate(agent, lambda key: note(jb.envs.Bernoulli([0.5] * 3)), [3], runs=3000)
    assert seen == {value}


@pytest.mark.exhaustive
def test_simulate_can_be_stepped_through_without_jit():
    with jax.disable_jit():
        assert jb.simulate(jb.Uniform(3), COINS, [3], runs=1, checkpoints=1).pulls.sum() == 3


@pytest.mark.slow
def test_compiler_options_are_optional(monkeypatch):
    monkeypatch.delenv("JBANDITS_PORTABLE", raising=False)
    monkeypatch.setitem(platforms._CPU_OPTIONS, "xla_cpu_an_option_that_was_dropped", 1)
    assert set(platforms.compiler_options("cpu")) < set(platforms._CPU_OPTIONS)
    tuned = jb.simulate(jb.BIMED(3), COINS, [10] * 30, runs=200)
    monkeypatch.setenv("JBANDITS_PORTABLE", "1")
    assert platforms.compiler_options("cpu") == {}
    np.testing.assert_array_equal(
        jb.simulate(jb.BIMED(3), COINS, [10] * 30, 200).pulls, tuned.pulls
    )


@pytest.mark.parametrize(
    "name", [n for n in jb.__all__ if n.islower() and not callable(getattr(jb, n))]
)
def test_each_public_module_can_be_imported_by_its_short_name(name):
    namespace = {}
    exec(f"import jbandits.{name} as module\nfrom jbandits.{name} import *", namespace)
    assert namespace["module"] is getattr(jb, name)
