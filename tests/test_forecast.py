import json

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jbandits as jb
from jbandits.experiment import next_batch, plan_experiment
from jbandits.experiment.follower import Follower
from jbandits.experiment.guesses import Guess
from jbandits.experiment.question import Question
from jbandits.experiment.rule import Judge

RUNS = 2000


def forecast(means=None, **options):
    return plan_experiment(means, **{"size": 5000, "batches": 8, "runs": RUNS} | options)


@pytest.mark.exhaustive
@pytest.mark.parametrize("binary", [True, False])
@jax.enable_x64(True)
def test_the_simulated_agent_does_what_next_batch_says(binary):
    rng, means = np.random.default_rng(0), np.array([0.3, 0.34, 0.39])
    judge = jax.device_put(Judge.of(3, 600, 0.05, float(binary), control=0))
    agent = Follower(3, judge, *jax.device_put((20, False)))
    state, log, result = agent.init(), [], None
    for batch in range(60):
        counts, state = agent.allocate(jax.random.key(batch), state, 600)
        expected = 200 if result is None else result.table["allocate"].to_numpy()
        assert abs(counts - expected).max() <= 1
        arms = np.repeat(range(3), counts)
        rewards = rng.random(600) < means[arms] if binary else rng.exponential(means[arms])
        state = agent.batchupdate(state, arms, rewards)
        log.append(pd.DataFrame({"batch": batch, "arm": arms, "y": 1.0 * rewards}))
        result = next_batch(log, "arm", "y", size=600, delta=0.05, control="0", min_per_arm=20)
        assert bool(agent.done(state)) == (result.best is not None)
        if result.best:
            break
    assert batch > 2 and result.best == str(agent.best_arm(state)) == "2"


@pytest.mark.slow
def test_the_forecast_matches_the_benchmark_and_adds_up():
    result = forecast([0.03, 0.033, 0.04])
    adaptive, even = (result.summary.loc[split] for split in ("adaptive", "even"))
    assert (adaptive["verdict"], even["verdict"]) == pytest.approx((0.64, 0.53), abs=0.04)
    assert adaptive["wrong"] < 0.005 and adaptive["rewards_lost"] < even["rewards_lost"]
    assert even["rewards_lost"] == pytest.approx(even["mean_pulls"] * 0.017 / 3, rel=0.01)
    rows = result.table.query("split == 'adaptive'")
    ends = np.diff([0, *rows["verdict"][:-1], 1])
    assert adaptive["mean_batches"] == pytest.approx(ends @ rows["batch"])
    assert len(json.loads(result.to_json())) == len(result.table) == 16
    assert f"{adaptive['verdict']:.1%}" in str(result)
    assert result.plot().axes[0].lines[0].get_ydata().tolist() == rows["verdict"].tolist()
    assert not jax.config.jax_enable_x64


def test_any_verdict_between_equals_is_wrong_and_a_wrong_one_keeps_losing():
    tied = forecast([0.2, 0.2, 0.01], delta=0.5).summary
    assert (tied["wrong"] == tied["verdict"]).all() and tied["wrong"].between(0.05, 0.5).all()
    even = forecast([0.2, 0.201, 0.201 - 1e-9], delta=0.9).table.query("split == 'even'")
    assert 0 < even["wrong"].iloc[-1] < even["verdict"].iloc[-1]


@pytest.mark.exhaustive
def test_minimizing_mirrors_and_a_delay_postpones():
    usual = forecast([0.03, 0.033, 0.04]).table
    mirrored = forecast([0.97, 0.967, 0.96], minimize=True).table
    assert mirrored["verdict"].tolist() == pytest.approx(usual["verdict"].tolist(), abs=0.05)
    assert mirrored["wrong"].max() < 0.005
    late = forecast([0.03, 0.033, 0.04], delay=2).table.query("split == 'even'")["verdict"]
    assert late.tolist() == pytest.approx([0, 0, *usual["verdict"][8:14]], abs=0.05)


@pytest.mark.exhaustive
def test_a_margin_ends_an_experiment_between_equals_and_is_seldom_wrong():
    options = {"margin": 0.02, "control": "old", "arms": ["old", "new"]}
    assert forecast([0.2, 0.2], **options).summary["verdict"].min() > 0.95
    assert 0 < forecast([0.2, 0.2201], **options).summary["wrong"].max() < 0.05


def test_a_pilot_of_counts_is_its_rates():
    pilot = pd.DataFrame({"page": list("abc"), "won": [30, 33, 40], "n": 1000})
    drawn = forecast(data=pilot, arm="page", reward="won", trials="n")
    assert drawn.table["verdict"].tolist() == pytest.approx(
        forecast([0.03, 0.033, 0.04]).table["verdict"].tolist(), abs=0.05
    )
    assert "0.03, 0.033, 0.04" in drawn.notes[-1]


def test_few_values_keep_each_arms_mean_and_nearly_its_variance():
    rng = np.random.default_rng(0)
    pilot = pd.DataFrame({"arm": rng.integers(0, 2, 40_000)})
    pilot["y"] = (rng.random(40_000) < 0.05) * rng.lognormal(pilot["arm"], 1.5)
    question = Question.checked(None, None, False, None, None)
    exact = pilot.groupby("arm")["y"]
    for guess, means, variances in (
        (
            Guess.of_pilot(question.read(pilot, "arm", "y"), None, question),
            exact.mean(),
            exact.var(),
        ),
        (Guess.of_means([1e6, 1e6 + 1], 7, (), None, question), [1e6, 1e6 + 1], [49, 49]),
    ):
        assert len(guess.values) <= 32
        for arm in range(2):
            drawn = stats.rv_discrete(values=(guess.values - means[arm], guess.chances[arm]))
            assert drawn.mean() == pytest.approx(0, abs=1e-7)
            assert drawn.var() == pytest.approx(variances[arm], rel=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"means": None}, "give either"),
        ({"means": [3, 4]}, "rates from 0 to 1"),
        ({"means": [0.1]}, "from 2 to 100 arms"),
        ({"means": [0.1, np.nan]}, "finite"),
        ({"arms": ["a"]}, "from 2 to 100"),
        ({"arms": list("abc")}, "3 names for 2"),
        ({"control": "3"}, "unknown arm"),
        ({"sigma": 0}, "`sigma` must be above 0"),
        ({"bound": 0.5}, "not within"),
        ({"batches": 10**6}, "`batches` must be at most"),
        ({"runs": 10**9}, "`runs` must be at most"),
        ({"min_per_arm": 2501}, "needs 5,002"),
        ({"trials": "n"}, "`trials` goes only with `data`"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        jb.experiment.plan_experiment(**{"means": [0.1, 0.2], "size": 5000, "batches": 8} | options)


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        ([1, 0, 1, None, None, None], "'b' has no reward"),
        ([5, None, None, 7, None, None], "`blank`"),
        ([2] * 6, "every reward is 2"),
    ],
)
def test_a_pilot_that_cannot_be_drawn_from(rewards, message):
    with pytest.raises(ValueError, match=message):
        forecast(data=pd.DataFrame({"arm": list("aaabbb"), "y": rewards}), arm="arm", reward="y")
