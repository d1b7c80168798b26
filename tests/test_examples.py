import runpy
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import jbandits as jb

EXAMPLES = Path(__file__).parents[1] / "examples"
SAVE = "import numpy, sys; numpy.savez(sys.argv[-1], **vars(result) | {'metrics': 0})"


def run(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_many_seeds():
    example = run("many_seeds")
    assert (example["traces"].pulls.sum(axis=1) == 1000).all()
    assert len(np.unique(example["final"])) > 100
    assert 0 < example["final"].mean() < 37.5  # a tenth of the regret of uniform play


@pytest.mark.slow
def test_sweep():
    regret = np.asarray(run("sweep")["regret"])
    assert (regret[-1] > regret[0]).all()  # a loose bound wastes pulls, at every gap
    assert len(np.unique(regret)) == 9


@pytest.mark.exhaustive
def test_standard_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = run("standard_figure")["results"]
    assert results.batch[:, :2, -1].values.tolist() == [[m, m] for m in (2, 3, 4, 5)]
    assert Path("regret.pdf").read_bytes().startswith(b"%PDF")
    assert f"{results.regret_mean[0, 0, -1].item():,.0f}"[:-1] in Path("regret.tex").read_text()
    assert len((EXAMPLES / "standard_figure.py").read_text().splitlines()) < 30


@pytest.mark.exhaustive
def test_curriculum():
    (loss, steps), (even_loss, _) = run("curriculum")["results"].values()
    assert steps[0] < 60 and 100 < steps[3] <= 400
    assert loss < even_loss / 3


def test_klinf_gradient():
    example = run("klinf_gradient")
    rewards, upper = np.asarray(example["rewards"], float), float(example["upper"])
    z = (upper - rewards) / (1 - upper)
    dual = minimize_scalar(lambda x: -np.log1p(x * z).mean(), bounds=(0, 1), method="bounded")
    assert -dual.fun == pytest.approx(np.log(20) / len(rewards), rel=1e-4)


@pytest.mark.exhaustive
def test_from_statrl():
    pytest.importorskip("statrl.settings.bandits.stochastic.batch.interaction")
    example = run("from_statrl")
    assert example["agent"].nbDraws.sum() == 1000
    assert example["scores"][-1] == pytest.approx(example["agent"].nbDraws @ example["means"])
    assert example["result"].pulls.shape == (1000, 4)


@pytest.fixture(scope="module")
def on_one_device():
    """The simulation of two_hosts.py: several tiles, and runs that do not divide evenly."""

    def prior(key):
        return jb.envs.Bernoulli(jax.random.uniform(key, (3,)))

    return vars(jb.simulate(jb.BIMED(3), prior, [10] * 20, runs=2501, seed=0)) | {"metrics": 0}


def assert_saved(path, expected):
    with np.load(path) as saved:
        for name, array in expected.items():
            np.testing.assert_array_equal(saved[name], array, err_msg=name)


@pytest.mark.exhaustive
def test_two_hosts_give_the_result_of_one(on_one_device, tmp_path):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    code = (EXAMPLES / "two_hosts.py").read_text() + SAVE
    hosts = [
        subprocess.Popen(
            [sys.executable, "-c", code, str(rank), str(port), tmp_path / f"{rank}.npz"],
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    try:
        for rank, host in enumerate(hosts):
            assert f"process {rank} of 2" in host.communicate(timeout=240)[0]
            assert host.returncode == 0
            assert_saved(tmp_path / f"{rank}.npz", on_one_device)
    finally:
        for host in hosts:
            host.kill()


@pytest.mark.slow
def test_two_devices_give_the_result_of_one(on_one_device, tmp_path):
    code = """
import jax, jbandits as jb
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
assert jax.device_count() == 2
prior = lambda key: jb.envs.Bernoulli(jax.random.uniform(key, (3,)))
result = jb.simulate(jb.BIMED(3), prior, [10] * 20, runs=2501, seed=0)

fixed = jb.simulate(jb.BIMED(3), jb.envs.Bernoulli([0, 0, 1]), [10] * 20, runs=3)
assert fixed.pulls.shape == (3, 3) and (fixed.pulls[:, 2] > 170).all()
"""
    subprocess.run([sys.executable, "-c", code + SAVE, tmp_path / "out.npz"], check=True)
    assert_saved(tmp_path / "out.npz", on_one_device)


@pytest.mark.exhaustive
def test_a_users_vmap_can_be_sharded_over_two_devices():
    code = """
import jax, numpy as np, jbandits as jb
from jax.sharding import AxisType, NamedSharding, PartitionSpec
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 2)
agent, env = jb.BIMED(3), jb.envs.ClippedGaussian([0.3, 0.5, 0.6], 0.4)
run = lambda key: jb.rollout(key, agent, env, [50] * 6).pulls
keys = jax.random.split(jax.random.key(0), 40)
split = NamedSharding(jax.make_mesh((2,), ("runs",), (AxisType.Auto,)), PartitionSpec("runs"))
pulls = jax.jit(jax.vmap(run))(jax.device_put(keys, split))
assert len(pulls.devices()) == 2
np.testing.assert_array_equal(pulls, [run(key) for key in keys])
"""
    subprocess.run([sys.executable, "-c", code], check=True)
