import json

import jax
import numpy as np
import openpyxl
import pandas as pd
import pytest

import jbandits as jb
from jbandits.experiment import next_batch


def frame(**rewards):
    rows = [(arm, reward) for arm, values in rewards.items() for reward in values]
    return pd.DataFrame(rows, columns=["arm", "y"])


def plan(log, **options):
    return next_batch(log, "arm", "y", **{"bound": 1, "size": 200} | options)


def column(result, name="allocate"):
    return result.table[name].tolist()


RNG = np.random.default_rng(0)
CLOSE = frame(a=RNG.beta(2.6, 3, 12), b=[*RNG.beta(3, 3, 90), None], c=RNG.beta(2.8, 3, 70))
CLEAR = frame(a=[0, 0, 0, 1] * 50, b=[0, 1] * 100, c=[1, 1, 1, 1, 0] * 80).assign(batch=1)


@pytest.mark.parametrize(
    ("name", "arm", "bound"), [("lasrosas.corn.txt", "nf", 150), ("edwards.oats.txt", "gen", 250)]
)
def test_field_trials_have_the_means_of_pandas(trial_data, name, arm, bound):
    table = next_batch(trial_data / name, arm, "yield", bound=bound, size=0).table
    expected = pd.read_csv(trial_data / name, sep="\t").groupby(arm)["yield"].mean()
    assert dict(zip(table["arm"], table["mean"], strict=True)) == pytest.approx(
        expected.to_dict(), rel=1e-14
    )


def test_a_pending_reward_is_a_pull_but_no_observation():
    result = plan(frame(a=[0.8] * 50 + [None] * 50, b=[0.5] * 100, c=[0.1] * 100))
    assert column(result, "mean") == pytest.approx([0.8, 0.5, 0.1])
    assert (column(result, "observed"), column(result, "pending")) == ([50, 100, 100], [50, 0, 0])

    tied = frame(a=[1, 0] * 5 + [None] * 40, b=[1, 0] * 5, c=[0] * 99)
    assert column(plan(tied, agent="recommended")) == [80, 120, 0]


@pytest.mark.exhaustive
def test_the_batch_is_that_of_the_agent_on_the_exact_history():
    seen = CLOSE.dropna()
    agent = jb.IMED(3, capacity=128)
    state = agent.batchupdate(agent.init(), seen["arm"].factorize()[0], seen["y"].to_numpy(float))
    state = state._replace(pulls=state.pulls + np.array([0, 1, 0]))
    expected = agent.allocate(jax.random.key(0), state, 200)[0].tolist()
    assert sorted(expected)[1] > 0
    assert column(plan(CLOSE, agent=agent)) == expected
    assert column(plan(CLOSE, agent="imed")) == pytest.approx(expected, abs=1)


def test_a_users_own_agent():
    class Thirds(jb.Agent):
        def rule(self, key, state, size):
            return jb.rules.Random(state.observed > 200)

    assert column(plan(CLEAR, agent=Thirds(3), min_per_arm=5)) == [5, 5, 190]
    assert column(plan(CLEAR, agent="imed", exclude=["c"]))[1:] == [200, 0]
    with pytest.raises(ValueError, match="has 2 arms, but the log 3"):
        plan(CLEAR, agent=Thirds(2))


@pytest.mark.exhaustive
@pytest.mark.parametrize("agent", ["recommended", "npts", "ucb"])
def test_a_named_agent_needs_no_bound(agent):
    log = CLEAR.assign(y=CLEAR["y"] * 70 - 5)
    assert column(plan(log, agent=agent, bound=None))[2] > 150
    assert column(plan(log, agent=agent, bound=None, minimize=True))[0] > 150


def test_different_logs_are_shuffled_differently():
    logs = (frame(a=[1] * n + [0] * (50 - n), b=[1] * n + [0] * (50 - n)) for n in (10, 20))
    first, second = (plan(log).assignments() for log in logs)
    assert sorted(first) == sorted(second) and first != second


def test_units_get_an_arm_a_batch_and_a_probability(tmp_path):
    log = CLOSE.assign(batch="2031-05-05", user=range(len(CLOSE)))
    ids = [f"u{number}" for number in range(200)]
    result = plan(log, units=ids, size=None, unit="user", label="2031-05-12")
    result.write_assignments(tmp_path / "new.csv")
    new = pd.read_csv(tmp_path / "new.csv")
    assert (new["user"].tolist(), new["arm"].tolist()) == (ids, result.assignments())
    assert set(new["batch"]) == {"2031-05-12"}
    shares = result.table.set_index("arm")["allocate"] / 200
    assert new["probability"].tolist() == pytest.approx(shares[new["arm"]].tolist())
    assert plan(log, units=ids[::-1], unit="user").assignments() == result.assignments()[::-1]
    with pytest.raises(ValueError, match="has 200 of the ids in `units` already"):
        plan([log, tmp_path / "new.csv"], units=ids, unit="user")


def test_a_long_table_is_printed_from_the_leader_down():
    log = frame(**{f"arm{n}": [1] * (7 * n % 20) + [0] * (20 - 7 * n % 20) for n in range(20)})
    result = plan(log)
    assert [line.split()[0] for line in str(result).splitlines()[1:3]] == ["arm17", "arm14"]
    assert column(result, "arm")[:3] == ["arm0", "arm1", "arm2"]


@pytest.mark.parametrize("agent", [None, "recommended", "thompson"])
def test_row_order_changes_nothing_and_the_seed_does(agent):
    log = CLOSE.assign(batch=np.arange(len(CLOSE)) % 3)
    options, before = {"agent": agent, "lower": 0, "delta": 0.05, "control": "a"}, log.copy()
    first, again = plan(log, **options), plan(log.sample(frac=1, random_state=0), **options)
    assert (first.to_json(), first.assignments()) == (again.to_json(), again.assignments())
    assert plan(log, seed=1, **options).assignments() != first.assignments()
    assert log.equals(before)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (-1e6, 1e-2), (0, 1e-12), (0, 1e30)])
def test_a_shift_or_scale_changes_nothing(offset, scale):
    usual = plan(CLOSE, lower=0, delta=0.05, steady=True)
    log = CLOSE.assign(y=offset + scale * CLOSE["y"])
    moved = plan(log, lower=offset, bound=offset + scale, delta=0.05, steady=True)
    assert column(moved) == pytest.approx(column(usual), abs=1)
    ends = ["mean", "low", "high"]
    np.testing.assert_allclose((moved.table[ends] - offset) / scale, usual.table[ends], atol=1e-6)
    assert len({line.split()[3] for line in str(moved).splitlines()[1:4]}) == 3


@pytest.mark.parametrize("agent", [None, "recommended", "bimed", "thompson", "npts", "uniform"])
def test_the_first_batch_is_balanced(agent):
    result = plan(frame(), arms=["a", "b", "c"], size=100, agent=agent)
    assert sorted(column(result)) == [33, 33, 34]
    assert [row["mean"] for row in json.loads(result.to_json())] == [None] * 3


def test_arms_are_evened_out_until_an_outcome_arrives():
    assert column(plan(frame(a=[None] * 50, b=[None] * 4), arms="c", size=10)) == [0, 3, 7]


def test_a_new_arm_is_tried():
    result = plan(CLEAR[CLEAR["arm"] != "b"], arms=["new"], lower=0, delta=0.05)
    new = result.table.iloc[2]
    assert (new["low"], new["high"], new["why"], result.best) == (0, 1, "no outcome yet", None)
    assert new["allocate"] > 0


def test_exclude_and_min_per_arm():
    assert column(plan(CLEAR, min_per_arm=7)) == [7, 7, 186]
    result = plan(CLEAR.assign(y=CLEAR["y"] * (CLEAR["arm"] != "a")), exclude=["C "], min_per_arm=7)
    assert column(result) == [7, 193, 0]
    assert column(result, "why") == ["behind, gets the minimum", "leads", "excluded"]
    assert column(plan(CLEAR, exclude=["a", "c"])) == [0, 200, 0]


def test_the_best_arm_is_established_only_on_enough_evidence():
    assert plan(CLEAR, lower=0, delta=0.05).best == "c"
    assert plan(CLEAR[::9], lower=0, delta=0.05).best is None
    assert plan(CLEAR, lower=0, delta=1e-15).best is None
    assert plan(CLEAR, lower=0, delta=0.05, exclude=["b"], minimize=True).best == "a"


@pytest.mark.parametrize("bound", [1, 7])
def test_minimizing_is_maximizing_the_mirrored_log(bound):
    options = {"bound": bound, "lower": 0, "delta": 0.05, "steady": True, "control": "b"}
    high = plan(CLOSE.assign(y=bound * CLOSE["y"]), **options)
    costs = CLOSE.assign(y=bound * (1 - CLOSE["y"]))
    low = plan(costs, minimize=True, **options)
    assert (column(low), low.notes) == (pytest.approx(column(high), abs=1), high.notes)
    np.testing.assert_allclose(low.table["difference_low"], -high.table["difference_high"])
    np.testing.assert_allclose(low.table["chance_best"], high.table["chance_best"])
    np.testing.assert_allclose(low.table["low"], bound - high.table["high"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log": frame()}, "`arms`"),
        ({"log": frame(a=[1, -1]), "minimize": True}, "row 3, column 'y': '-1' is below.*`lower`"),
        ({"log": frame(**{"a": [1], "a.": [0]})}, "final full stop"),
        ({"log": frame(**{"a": [1], "\uff41": [0]})}, "letter forms"),
        ({"minimize": True, "bound": 0}, "`minimize` needs `lower`"),
        ({"minimize": True, "bound": 2, "agent": "imed:family=poisson"}, "negates"),
        ({"margin": 0}, "`margin` must be above 0"),
        ({"blank": "none"}, "'zero' or 'pending'"),
        ({"blank": "zero", "lower": 0.5}, "outside `lower`"),
        ({"batch": "batch", "steady": True}, "not both"),
        ({"control": "d"}, "no arm named 'd'"),
        ({"size": None}, "give `size`"),
        ({"units": ["x", "y"]}, "`size` is 200 but `units` has 2"),
        ({"label": "1"}, "not in the log yet"),
        ({"log": frame(a=[1e60, 0]), "bound": None}, "larger unit"),
        ({"delta": 5, "lower": 0}, "between 0 and 1"),
        ({"delta": 0.1, "lower": 0, "exclude": ["a", "b"]}, "two arms"),
        ({"lower": 1}, "`lower` must be below"),
        ({"bound": np.nan}, "`bound` must be finite"),
        ({"size": -1}, "`size` must not be negative"),
        ({"size": 10**12}, "`size` must be at most"),
        ({"min_per_arm": 67}, "needs 201 pulls"),
        ({"exclude": ["a", "b", "c"]}, "leaves no arm"),
        ({"exclude": ["d"]}, "no arm named 'd'"),
        ({"agent": "tompson"}, "did you mean 'thompson'"),
        ({"agent": "oracle"}, "oracle"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        plan(**{"log": CLEAR} | options)


def test_a_merged_reward_is_not_taken_for_a_pending_one(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Title"], ["arm", "y"], ["a", 1], ["a", 0], ["b", None]]:
        book.active.append([None, *row])
    book.active.merge_cells("B1:C1")
    book.save(tmp_path / "log.xlsx")
    assert column(plan(tmp_path / "log.xlsx", size=0), "pending") == [0, 1]
    book.active.merge_cells("C4:C5")
    book.save(tmp_path / "log.xlsx")
    with pytest.raises(ValueError, match=r"row 5, column 'y': .*is merged"):
        plan(tmp_path / "log.xlsx")


def test_names_stay_text(tmp_path):
    names = ["$\\nope$", "=1+1", "[red]{x}\x1b[2J"]
    result = plan(CLEAR.replace({"arm": dict(zip("abc", names, strict=True))}), lower=0, delta=0.05)
    assert "\n'=1+1," in result.to_csv()
    assert "\x1b" not in str(result)
    assert str(result).count("[red]{x}\\x1b[2J") == 2
    figure = result.plot()
    figure.savefig(tmp_path / "plan.png")
    assert figure.axes[0].get_yticklabels()[2].get_text() == "$\\nope$"
    assert [bar.get_width() for bar in figure.axes[1].containers[2]] == [200, 0, 0]
