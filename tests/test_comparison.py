import json

import jax
import numpy as np
import pytest
import xarray as xr
from scipy import optimize, stats

import jbandits as jb
from jbandits.cli import problems
from jbandits.workbench import catalogue, lower_bound
from jbandits.workbench.comparison import Comparison

ENV = jb.envs.Bernoulli([0.4, 0.6])
SIZES = [10] * 20
RUNS = 16


@pytest.fixture(scope="module")
def results():
    return jb.compare([jb.BIMED(2), jb.Uniform(2)], ENV, SIZES, RUNS, 3)


def test_each_agent_has_the_runs_of_simulate(results):
    alone = jb.simulate(jb.BIMED(2), ENV, SIZES, RUNS, 3)
    own = results.sel(agent="BIMED")
    np.testing.assert_array_equal(own.regret, alone.regret)
    np.testing.assert_array_equal(own.pulls, alone.pulls)
    np.testing.assert_array_equal(own.time, np.cumsum(SIZES))
    np.testing.assert_array_equal(own.batch, np.arange(1, 21))
    assert results.regret.to_dataframe().index.names == ["agent", "run", "checkpoint"]


def test_the_order_of_the_agents_changes_nothing(results):
    swapped = jb.compare([jb.Uniform(2), jb.BIMED(2)], ENV, SIZES, RUNS, 3)
    xr.testing.assert_equal(swapped.reindex(agent=results.agent, other=results.other), results)


def test_statistics_agree_with_scipy(results):
    final = results.isel(checkpoint=-1)
    ours, theirs = final.regret.values.astype(float)
    np.testing.assert_allclose(final.regret_stderr[0], stats.sem(ours))
    np.testing.assert_allclose(final.regret_q95[0], stats.scoreatpercentile(ours, 95), 1e-6)
    pair = final.sel(agent="BIMED", other="Uniform")
    interval = stats.ttest_rel(ours, theirs).confidence_interval()
    np.testing.assert_allclose([pair.difference_low, pair.difference_high], interval)


def test_agents_share_their_rewards():
    twins = jb.compare({"a": jb.BIMED(2), "b": jb.BIMED(2)}, ENV, SIZES, RUNS)
    assert (twins.regret_stderr[:, -1] > 0).all()
    assert (twins.difference_stderr == 0).all()


def test_a_sweep_compiles_once():
    traces = []

    class Counted(jb.Uniform):
        tag: jax.Array

        def rule(self, key, state, size):
            traces.append(1)
            return super().rule(key, state, size)

    agents = {tag: Counted(2, np.float32(tag)) for tag in (1, 2, 3)}
    jb.compare([agents[1]], ENV, SIZES, RUNS)
    first = len(traces)
    envs = {gap: jb.envs.Bernoulli([0.5, 0.5 + gap]) for gap in (0.1, 0.4)}
    swept = jb.compare(agents, envs, SIZES, RUNS)
    assert len(traces) == first > 0
    final = swept.regret_mean.isel(checkpoint=-1)
    np.testing.assert_allclose(final.sel(env=0.4, agent=2), 0.4 * 100, rtol=0.1)
    np.testing.assert_allclose(final.sel(env=0.1, agent=2), 0.1 * 100, rtol=0.1)


def test_a_list_is_labelled_by_what_differs():
    swept = jb.compare([jb.BIMED(2, 1.0), jb.BIMED(2, 2.5), jb.Uniform(2)], ENV, SIZES, RUNS)
    assert swept.agent.values.tolist() == ["BIMED(bound=1.0)", "BIMED(bound=2.5)", "Uniform"]


def test_a_prior_gives_bayesian_regret():
    def prior(key):
        return jb.envs.Bernoulli(jax.random.uniform(key, (2,)))

    final = jb.compare([jb.Uniform(2)], prior, SIZES, 500).isel(agent=0, checkpoint=-1)
    assert abs(final.regret_mean - 100 / 3) < 4 * final.regret_stderr  # E|U - V| is 1/3
    assert final.lower_bound.isnull() and final.means.dims == ("run", "arm")
    gaps = final.means.max("arm") - final.means
    np.testing.assert_allclose((gaps * final.pulls).sum("arm"), final.regret, 1e-4)


def test_with_a_delay_past_the_horizon_nothing_is_learnt():
    late = jb.compare([jb.BIMED(2)], jb.envs.Bernoulli([0.1, 0.9]), SIZES, RUNS, delay=20)
    assert late.regret_mean[0, -1] > 50
    assert late.attrs["delay"] == 20


def test_regrets_in_different_measures_are_not_subtracted():
    class Contrary(jb.Uniform):
        def worth(self, env):
            return -env.means

    mixed = jb.compare([jb.Uniform(2), Contrary(2)], ENV, SIZES, RUNS)
    np.testing.assert_array_equal(mixed.difference.isnull(), [[False, True], [True, False]])
    assert "Contrary (own measure)" in jb.table(mixed)


def test_each_agent_may_have_its_own_schedule():
    grid, ucb = [20, 180], jb.UCB(2)
    agents = {"few": (jb.BaSE(2, grid), grid), "many": ucb}
    listed = jb.compare(agents, ENV, SIZES, RUNS, checkpoints=[10, 20, 110])
    assert listed.time.values.tolist() == [10, 20, 110, 200]
    assert listed.batch.values.tolist() == [[1, 1, 2, 2], [1, 2, 11, 20]]
    assert listed.batches_played[0].values.tolist() == [0.5, 1, 1.5, 2]
    first, last = jb.simulate(jb.BaSE(2, grid), ENV, grid, RUNS).regret.T
    expected = np.stack([first / 2, first, (first + last) / 2, last], axis=1)
    np.testing.assert_allclose(listed.regret[0], expected, 1e-6)
    np.testing.assert_array_equal(
        listed.regret[1], jb.simulate(ucb, ENV, SIZES, RUNS).regret[:, [0, 1, 10, 19]]
    )


def test_default_checkpoints_hold_the_ends_of_few_batches():
    agents = {"few": (jb.Uniform(2), [37, 963]), "many": (jb.Uniform(2), [1] * 1000)}
    times = Comparison(agents, ENV, None, RUNS, 0, 0, 10).grid[0][1].times
    assert times.tolist() == [37, 200, 400, 600, 800, 1000]


@pytest.mark.exhaustive
def test_schedules_and_numbers_of_arms_are_swept_together(tmp_path):
    played, alone = [], {"alone": (jb.Uniform, lambda horizon: [horizon])}
    envs = {2: ENV, 3: jb.envs.Bernoulli([0.0, 0.5, 1.0])}
    metrics = {"seen": lambda trace: trace.state.observed, "curve": lambda trace: trace.regret}
    sweep = {"short": [50] * 2, "long": [50] * 4, "even": [100] * 2}
    options = {"checkpoints": [60, 100], "metrics": metrics, "progress": played.append}
    swept = jb.compare({"shared": jb.Uniform} | alone, envs, sweep, RUNS, **options)
    assert sum(played) == RUNS * 2 * (3 + 2)  # one schedule of its own serves two of the sweep's
    assert swept.time.values.tolist() == [[60, 100, 100], [60, 100, 200], [60, 100, 200]]
    assert swept.num_arms.values.tolist() == [2, 3]
    own = swept.sel(env=2, schedule="short", agent="shared")
    expected = jb.simulate(jb.Uniform(2), ENV, sweep["short"], RUNS, checkpoints=[60, 100])
    np.testing.assert_array_equal(own.regret, expected.regret[:, [0, 1, 1]])
    np.testing.assert_array_equal(own.pulls, np.pad(expected.pulls, [(0, 0), (0, 1)]))
    assert own.means[2].isnull() and own.seen[:, 2].isnull().all()

    # Three arms and three checkpoints, yet each metric finds its dimension.
    xr.testing.assert_equal(swept.curve, swept.regret)
    np.testing.assert_array_equal(swept.seen.fillna(0).transpose(*swept.pulls.dims), swept.pulls)
    jb.storage.save(swept, tmp_path / "swept.nc")
    assert jb.storage.load(tmp_path / "swept.nc").identical(swept)
    titles = [ax.get_title() for ax in jb.plot.figure(swept).axes]
    assert titles == ["number of arms: 2", "number of arms: 3"]


@pytest.mark.exhaustive
def test_each_agent_may_sweep_schedules_of_its_own():
    early, late = {2: [20, 180], 3: [10, 20, 170]}, {3: [30, 30, 140], 2: [30, 170]}
    agents = {"early": (jb.BaSE, early), "late": (jb.BaSE, late), "steady": jb.Uniform}
    swept = jb.compare(agents, ENV, SIZES, RUNS, checkpoints=[20])
    assert swept.schedule.values.tolist() == [2, 3]
    assert swept.batch[..., -1].values.tolist() == [[2, 2, 20], [3, 3, 20]]
    alone = jb.simulate(jb.BaSE(2, late[3]), ENV, late[3], RUNS, checkpoints=[20])
    np.testing.assert_array_equal(swept.regret.sel(agent="late", schedule=3), alone.regret)


def test_one_agent_picked_from_the_results_keeps_the_problem(results):
    assert "Arm means: 0.4, 0.6" in jb.table(results.sel(agent="Uniform"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agents": {"a": (jb.UCB, [5]), "b": jb.UCB}}, "'a' has 5 pulls but 'b' has 200"),
        ({"sizes": None}, "no schedule"),
        ({"agents": [(jb.UCB, {1: [200]})], "sizes": {2: SIZES}}, "the same labels"),
        ({"agents": [(jb.UCB, [200]), jb.UCB]}, "label them in a dict"),
        ({"agents": jb.UCB, "log": True}, "only metrics read"),
        ({"sizes": {}}, "no schedule to compare"),
        ({"agents": [lambda arms, width: 0]}, "needs 'width'"),
        ({"agents": [lambda env: 0], "env": lambda key: ENV}, "needs 'env'"),
        ({"agents": [lambda num_arms: 0]}, "must be an Agent"),
        ({"sizes": {1: [5], 2: [9]}, "checkpoints": [10]}, "past the horizon 9"),
        ({"metrics": {"regret": lambda trace: 0}}, "use the name 'regret'"),
        ({"metrics": {"a/b": lambda trace: 0}}, "leave out slashes"),
    ],
)
def test_a_bad_design_is_refused_before_any_run(changes, message):
    design = {"agents": [jb.Uniform], "env": ENV, "sizes": SIZES} | changes
    with pytest.raises((ValueError, TypeError), match=message):
        jb.compare(**design, progress=pytest.fail)


def test_the_set_up_is_on_record(results):
    setup = json.loads(results.attrs["setup"])
    assert setup["env"]["means"] == [0.4, 0.6]
    assert setup["sizes"] == [[10, 20]]
    assert setup["agents"]["BIMED"]["bound"] == 1
    assert results.attrs["seed"] == 3
    assert json.loads(results.attrs["versions"])["jax"] == jax.__version__


@pytest.mark.parametrize(
    ("agents", "runs", "message"),
    [
        ([], 1, "no agent"),
        ([jb.BIMED(2), jb.BIMED(2)], 1, "given twice"),
        ([jb.Uniform(2), jb.BIMED(3)], 1, "'BIMED': the agent has 3 arms"),
        ([jb.BIMED(2)], 10**8, "fewer runs or checkpoints"),
    ],
)
def test_refusals_come_before_any_run(agents, runs, message):
    with pytest.raises(ValueError, match=message):
        jb.compare(agents, ENV, SIZES, runs, progress=pytest.fail)


def test_the_lower_bound_is_lai_and_robbins(results):
    rate = 0.2 / stats.entropy([0.4, 0.6], [0.6, 0.4])
    np.testing.assert_allclose(results.lower_bound, rate * np.log(results.time), 1e-4)
    gaussian = jb.envs.Gaussian([0.0, 0.5], 2.0)
    assert lower_bound.rate(gaussian, np.inf) == pytest.approx(2 * 2.0**2 / 0.5)


def test_the_lower_bound_of_continuous_arms_agrees_with_quadrature():
    worse, best = (stats.truncnorm((-1 - m) / 0.3, (1 - m) / 0.3, m, 0.3) for m in (0.5, 0.6))
    target, rewards = best.mean(), worse.ppf((np.arange(10**5) + 0.5) / 10**5)
    kinf = -optimize.minimize_scalar(
        lambda dual: -np.log1p(dual * (target - rewards) / (1 - target)).mean(), bounds=(0, 1)
    ).fun
    found = lower_bound.rate(jb.envs.TruncatedGaussian([0.5, 0.6], 0.3), 1.0)
    assert found == pytest.approx((target - worse.mean()) / kinf, rel=0.02)


@pytest.mark.parametrize("name", catalogue.NAMES)
def test_the_catalogue_is_that_of_statrl(name):
    peer = pytest.importorskip("statrl.settings.bandits.stochastic.batch.envs.parametric")
    env, sizes = catalogue.problem(name, 5000)
    family, schedule = name[:-1].split("-")
    means = peer.mean_catalogue[f"simple{name[-1]}"]
    np.testing.assert_allclose(env.means if family == "bern" else env.locs, means, 1e-6)
    if schedule == "baba":
        expected = peer.baba_schedule(5000, len(means))
    else:
        expected = [peer.schedule_catalogue[schedule](r) for r in range(len(sizes))]
    assert sizes.sum() == 5000
    assert sizes[:-1].tolist() == expected[: len(sizes) - 1]


FAMILIES = {
    "bernoulli:means=0.3": [0.3],
    "beta:a=1,3:b=1": [0.5, 0.75],
    "binomial:trials=4:chances=0.25,0.5": [1, 2],
    "categorical:values=0,10:probabilities=0.5,0.5/0.1,0.9": [5, 9],
    "clipped-exponential:scales=1,2:high=100": [1, 2],
    "clipped-gaussian:locs=0.5,9:sigma=0.1": [0.5, 1],
    "exponential:means=1,2": [1, 2],
    "gaussian:means=-1,2:sigma=1,3": [-1, 2],
    "poisson:means=1,2": [1, 2],
    "truncated-gaussian:locs=0,0:sigma=1:low=-2:high=2": [0, 0],
}


def test_agents_on_gaussian_arms_are_told_their_scale():
    problem = problems.simulated("gaussian", "100,103", 10, *[None] * 4)
    texts = ["ucb", "ucb:range=2", "thompson:family=gaussian", "imed:family=gaussian:sigma=3"]
    ucb, own_ucb, thompson, imed = (agent for agent, _ in problems.agents(texts, problem).values())
    assert (ucb.range, own_ucb.range, thompson.sigma, imed.sigma) == (10, 2, 10, 3)


def test_text_reaches_every_family():
    assert {text.split(":")[0] for text in FAMILIES} == problems.FAMILIES.keys()
    for text, means in FAMILIES.items():
        env = problems.simulated(text, *[None] * 6).env
        np.testing.assert_allclose(env.means, means, atol=1e-5)
