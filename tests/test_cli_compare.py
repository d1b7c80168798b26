import io
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from helpers import exhaustive_except
from logs import workbook

import jbandits as jb
from jbandits import cli
from jbandits.cli import problems
from jbandits.simulation.many_runs import Simulation
from jbandits.simulation.results import join
from jbandits.workbench import storage
from jbandits.workbench.resume import Journal

SMALL = "--horizon 200 --runs 16"
DEFAULT = f"compare --means 0.2,0.9 {SMALL}"
MEANS = f"{DEFAULT} --agents bimed,uniform"
LOG = "site,arm,won\nx,b,1\nx,b,1\nx,b,\nx,a,0\nx,a,1\ny,a,7\ny,c,\n"
DATA = f"compare --data log.csv --arm arm --reward won {SMALL}"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that holds only `log.csv`, and return what it printed."""
    (tmp_path / "log.csv").write_text(LOG)
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["jbandits", *shlex.split(line)])
        cli.main()
        return capsys.readouterr()

    return run


def rows(run, line):
    return json.loads(run(f"{line} --format json").out, parse_constant=pytest.fail)


def test_json_holds_the_regret_of_simulate(run):
    bimed, uniform = rows(run, f"{MEANS} --schedule constant:10 --seed 5 --delay 20")
    env = jb.envs.Bernoulli([0.2, 0.9])
    expected = jb.simulate(jb.BIMED(2), env, [10] * 20, 16, 5, 20).regret[:, -1].mean()
    assert (bimed["agent"], uniform["agent"]) == ("bimed", "uniform")
    assert bimed["regret"] == pytest.approx(expected)
    assert list(Path().iterdir()) == [Path("log.csv")]


def test_the_default_agents_include_the_recommended_and_the_means_are_shown(run):
    assert [row["agent"] for row in rows(run, DEFAULT)] == ["bimed", "uniform", "recommended"]
    assert rows(run, MEANS)[0]["means"] == {"0": 0.2, "1": 0.9}
    assert "Arm means: 0.2, 0.9\n" in run(f"{MEANS} --no-plot").out


@pytest.mark.exhaustive
def test_unbounded_rewards_need_no_bound(run):
    uniform, recommended = rows(run, f"compare --env gaussian --means 100,103 {SMALL}")
    assert recommended["regret"] < uniform["regret"] / 5
    [own] = rows(run, f"{DATA} --where arm!=c --agents recommended")
    assert own["means"] == pytest.approx({"a": 8 / 3, "b": 1})


@pytest.mark.parametrize(
    ("env", "means", "deviation"),
    [("gaussian:sigma=3", "0,1", 3), ("poisson", "64,100", 10), ("exponential", "0.25,0.5", 0.5)],
)
def test_agents_get_the_scale_of_unbounded_arms(env, means, deviation):
    problem = problems.simulated(env, means, None, None, 100, None, None)
    texts = ["ucb", "base", "imed:family=gaussian", "ucb:range=7"]
    ucb, base, imed, own = (agent for agent, _ in problems.agents(texts, problem).values())
    assert [ucb.range, base.range, imed.sigma, own.range] == [deviation] * 3 + [7]


def test_files_are_saved_before_anything_is_printed(run, monkeypatch):
    class Closed(io.StringIO):
        def write(self, text):
            raise OSError("the reader has gone")

    monkeypatch.setattr(sys, "stdout", Closed())
    with pytest.raises(SystemExit, match="the reader has gone"):
        run(f"{MEANS} --save a.nc --plot a.png")
    assert storage.load("a.nc").sizes["run"] == 16 and Path("a.png").exists()


@pytest.mark.exhaustive
def test_an_agent_may_name_its_own_schedule(run):
    line = f"{DEFAULT} --agents uniform,uniform@exp --checkpoints 5,50"
    assert [row["batches"] for row in rows(run, f"{line} --save a.nc")] == [20, 8]
    assert storage.load("a.nc").time.values.tolist() == [5, 50, 200]
    assert run(f"{line} --format latex").out.count("uniform") == 2


@pytest.mark.exhaustive
def test_a_delta_asks_for_the_best_arm(run):
    line = "compare --means 0.4,0.6 --delta 0.05 --runs 16"
    [own] = rows(run, line)
    assert own["unstopped"] == 0 and own["floor"] < own["pulls_to_stop"] < 10 * own["floor"]
    line += " --agents trackandstop,trackandstop:delta=1e-9 --horizon 600"
    loose, strict = rows(run, line)
    assert loose["floor"] == pytest.approx(own["floor"])
    assert strict["unstopped"] > 8 and strict["pulls_to_stop"] is None
    assert "not stopped" in run(f"{line} --save a.nc").out
    run("plot a.nc --kind pulls_to_stop")


@pytest.mark.slow
def test_close_arms_get_the_time_to_stop(run):
    [own] = rows(run, "compare --means 0.03,0.031 --delta 0.05 --agents trackandstop --runs 16")
    assert own["unstopped"] == 0 and own["pulls_to_stop"] > 100_000


def test_one_run_has_no_standard_error(run):
    line = f"{DEFAULT} --agents uniform --runs 1"
    assert rows(run, line)[0]["stderr"] is None
    assert "nan" not in run(line).out.lower()


def test_a_second_call_prints_the_same_table_and_keeps_the_first_plot(run):
    Path("regret.png").write_text("mine")
    first, second = run(MEANS), run(MEANS)
    assert first.out == second.out and "std. error" in first.out
    assert Path("regret.png").read_text() == "mine"
    assert Path("regret-3.png").read_bytes().startswith(b"\x89PNG")


def test_saved_results_are_redrawn(run):
    printed = rows(run, f"{MEANS} --save a.nc")
    assert storage.load("a.nc").regret_mean[0, -1] == printed[0]["regret"]
    run("plot a.nc --kind spread")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_data_is_filtered_and_pending_rows_are_counted(run):
    printed = run(f"{DATA} --where site=x --agents uniform --format json")
    [uniform] = json.loads(printed.out)
    assert "1 pending" in printed.err
    assert uniform["regret"] == pytest.approx(0.5 * uniform["pulls"]["a"])


def test_data_may_come_from_several_sources(run, monkeypatch):
    more = b"site,arm,won\nx,d,yes\nx,NULL,no\nz,e,no\n"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(more)))
    filters = "--where site!=y --where site!=z --skip-unassigned"
    printed = run(f"{DATA} --data - {filters} --agents uniform --format json")
    assert list(json.loads(printed.out)[0]["pulls"]) == ["a", "b", "d"]
    assert "1 row(s) that have no arm" in printed.err


def test_every_sheet_that_is_named_is_read(run):
    workbook(May=[["arm", "won"], ["a", 1]], June=[["arm", "won"], ["b", 0]])
    Path("a.toml").write_text(
        'data = ["log.xlsx"]\nsheet = ["May", "June"]\nskip-unassigned = true'
    )
    for source in ("--data log.xlsx --sheet May --sheet June", "--config a.toml"):
        [uniform] = rows(run, f"compare {source} --arm arm --reward won {SMALL} --agents uniform")
        assert list(uniform["pulls"]) == ["a", "b"]


@pytest.mark.slow
def test_regret_on_a_corn_trial_is_that_of_statrl(run, trial_data):
    bimed, uniform = rows(
        run,
        f"compare --data {trial_data}/lasrosas.corn.txt --arm nf --reward yield --bound 150 "
        "--agents bimed,uniform --schedule constant:50 --horizon 2000 --runs 2000",
    )
    assert bimed["regret"] == pytest.approx(2168, abs=85)
    assert uniform["regret"] == pytest.approx(6007, abs=15)


def test_a_toml_file_stands_for_flags_and_yields_to_them(run):
    Path("sub").mkdir()
    Path("sub/a.toml").write_text(
        'data = "../log.csv"\narm = "arm"\nreward = "won"\nwhere = { site = "x" }\n'
        'agents = ["uniform"]\nhorizon = 2e2\nruns = 16\nseed = 1\n',
        "utf-8-sig",
    )
    expected = rows(run, f"{DATA} --where site=x --agents uniform --seed 2")
    assert rows(run, "compare --config sub/a.toml --seed 2") == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare", "name a problem"),
        (f"{DEFAULT} --agents bimde", "did you mean 'bimed'"),
        (f"{DEFAULT} --agents bimed,bimed", "twice"),
        (f"{MEANS} --schedule quadratc", "did you mean 'quadratic'"),
        ("compare --env bern-quadratik6", "did you mean 'bern-quadratic6'"),
        ("compare --env bern-exp4 --sigma 1", "no sigma"),
        ("compare --env beta:a=1,2", "beta needs b"),
        ("compare --means 0.2,x", "numbers separated by commas"),
        ("compare --means 0.2,nan", "finite"),
        (f"{MEANS} --env gaussian", "'bimed'.*exceeds the agent's bound"),
        (f"{MEANS} --checkpoints 10,900", "past the horizon 200"),
        (f"{MEANS} --checkpoints lots", "--checkpoints"),
        (f"{MEANS} --delta 0.1", "none of these agents takes --delta"),
        (f"{MEANS} --delta 0.1 --goal reward", "cannot go with --goal"),
        (f"{DEFAULT} --agents ucb@minimx:3", "did you mean 'minimax'"),
        (f"{MEANS} --runs 0", "--runs"),
        (f"{MEANS} --arm arm", "--arm needs --data"),
        (f"{MEANS} --save log.csv", "exists already"),
        (f"{MEANS} --save nowhere/a.nc", "does not exist"),
        (f"{MEANS} --plot a.doc", "must end in"),
        (f"{DATA} --save log.csv --overwrite", "different files"),
        (f"{DATA} --means 0.1", "cannot go with --data"),
        (f"{DATA} --bound 7", "'c' has no reward"),
        (f"{DATA} --where arm=a", "give --bound"),
        (f"{DATA} --where site=`arms`", "--where leaves no rows: .* has no '`arms`'"),
        (f"{DATA} --lower 1", "see --lower"),
        (f"{MEANS} --skip-unassigned", "--skip-unassigned needs --data"),
        ("compare --config log.csv", "log.csv.*line 1"),
        ("compare --config typo.toml", "did you mean 'horizon'"),
        ("plot log.csv", "not netCDF"),
        ("plot missing.nc", "missing.nc"),
    ],
)
def test_bad_input_gets_one_line(run, line, message):
    Path("typo.toml").write_text("horizn = 5")
    with pytest.raises(SystemExit, match=message) as refusal:
        run(line)
    assert "\n" not in str(refusal.value)
    assert Path("log.csv").read_text() == LOG


@pytest.mark.parametrize("stop", exhaustive_except([signal.SIGKILL, signal.SIGINT], signal.SIGINT))
def test_an_interrupted_command_goes_on_to_the_same_result(run, tmp_path, monkeypatch, stop):
    monkeypatch.setenv("JBANDITS_CACHE", str(tmp_path / "cache"))
    line = "compare --means 0.5,0.6 --agents bimed --horizon 40000 --runs 8000 --format json"
    run(f"{line} --save whole.nc")
    unfinished = tmp_path / "cache" / "unfinished"
    command = [sys.executable, "-m", "jbandits", *line.split(), "--save", "resumed.nc"]
    # A shell's background job ignores SIGINT, and the command would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not any(unfinished.glob("*.npz")):
            time.sleep(0.002)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode in (130, -signal.SIGKILL)
    assert "Went on from" in run(f"{line} --save resumed.nc").err
    xr.testing.assert_equal(storage.load("resumed.nc"), storage.load("whole.nc"))
    assert not any(unfinished.glob("*.npz"))


def test_only_sound_tiles_of_the_same_set_up_are_reused(tmp_path):
    def play(means=(0.2, 0.9), sizes=(10,) * 20, seed=0, bound=1.0):
        journal = Journal(tmp_path)
        agent, env = jb.BIMED(2, bound), jb.envs.Bernoulli(means)
        result = join(list(journal.tiles(Simulation(agent, env, sizes, 16, seed, 0, 100))), 16)
        return journal.reused_runs, result.regret

    _, regret = play()
    assert play()[0] == 16
    for path in tmp_path.iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    reused, again = play()
    assert reused == 0
    np.testing.assert_array_equal(again, regret)
    for change in ({"means": (0.2, 0.8)}, {"sizes": (9,) + (10,) * 19}, {"seed": 1}, {"bound": 2}):
        assert play(**change)[0] == 0


@pytest.mark.slow
def test_a_damaged_entry_of_the_compile_cache_repairs_itself(tmp_path):
    settings = {k: v for k, v in os.environ.items() if k != "JAX_COMPILATION_CACHE_DIR"}
    command = [sys.executable, "-m", "jbandits", "compare", "--means", "0.2,0.9", "--no-plot"]
    command += ["--agents", "uniform", "--horizon", "20", "--runs", "2"]

    def run():
        cache = {"JBANDITS_CACHE": str(tmp_path)}
        done = subprocess.run(command, env=settings | cache, capture_output=True, check=True)
        return done.stdout, done.stderr

    expected = run()
    (entry,) = (tmp_path / "compiled").glob("jit_tile-*")
    entry.write_bytes(entry.read_bytes()[:100])
    assert run() == expected
    assert entry.stat().st_size > 100
