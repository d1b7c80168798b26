"""The agents that look for the best arm: against outside figures, and plain forms of their rules.

`test_agents.py` holds those that have a name on the command line to `check_agent`.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import allocations, exact_kinf, exhaustive_except, fed, keys, reference, slow_except
from scipy.optimize import minimize_scalar
from scipy.special import rel_entr

import jbandits as jb
from jbandits.envs import Bernoulli
from jbandits.stats import thresholds

KEY = jax.random.key(0)
PAPER = Bernoulli([0.5, 0.45, 0.43, 0.4])
ENDLESS = jb.schedules.adaptive(10**8)
AGENTS = {
    "TrackAndStop": jb.TrackAndStop(4),
    "EBTCI": jb.EBTCI(4, family="bernoulli"),
    "ExplorationSampling": jb.ExplorationSampling(4),
    "TopTwoThompson": jb.TopTwoThompson(4),
    "SuccessiveHalving": jb.SuccessiveHalving(4, 2000),
    "ResidualHorizon": jb.ResidualHorizon(4, 2000),
    "Contenders": jb.Contenders(4, 2000),
}


def counted(agent, successes, failures):
    arms = np.arange(agent.num_arms)
    update = np.tile(arms, 2), np.repeat([1, 0], len(arms))
    return agent.batchupdate(agent.init(), *update, weights=np.concatenate([successes, failures]))


def play(agent, env, sizes, runs, delay=0):
    return jb.simulate(agent, env, sizes, runs, delay=delay, checkpoints=1)


def kl(p, q):
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)


@pytest.mark.parametrize("number", slow_except(range(12), 1, 9))
def test_characteristic_time_is_scipys(number):
    case = reference("identification")[number]
    time, weights = jb.characteristic_time(Bernoulli(case["means"]))
    assert time == pytest.approx(case["time"], rel=2e-3)
    np.testing.assert_allclose(weights, case["weights"], atol=2e-3)


def test_characteristic_time_of_two_gaussians_maps_over_their_gaps():
    def solve(gap):
        return jb.characteristic_time(jb.envs.Gaussian(jnp.array([0, gap]), jnp.array([1.0, 3.0])))

    gaps = np.array([0.01, 0.5, 20])
    times, weights = jax.jit(jax.vmap(solve))(gaps)
    np.testing.assert_allclose(times, 2 * (1 + 3) ** 2 / gaps**2, rtol=1e-3)
    np.testing.assert_allclose(weights, [[0.25, 0.75]] * 3, atol=1e-3)


@pytest.mark.slow
def test_characteristic_time_through_kinf_is_a_plain_searchs():
    histories = [[0.2, 0.6, 0.6, 1.0], [0.0, 0.2, 0.6, 0.6]]
    env = jb.envs.Categorical([0, 0.2, 0.6, 1], [[0, 0.25, 0.5, 0.25], [0.25, 0.25, 0.5, 0]])

    def cost(share):
        def at(u):
            down = exact_kinf(-np.array(histories[0]), -u, 0)
            return share * down + (1 - share) * exact_kinf(histories[1], u, 1)

        return minimize_scalar(at, bounds=(0.35, 0.6)).fun

    best = minimize_scalar(lambda share: -cost(share), bounds=(0, 1))
    time, weights = jb.characteristic_time(env)
    assert time == pytest.approx(-1 / best.fun, rel=2e-3)
    assert weights[0] == pytest.approx(best.x, abs=2e-3)


def test_evidence_is_the_likelihood_ratio_and_tracking_settles_on_the_optimal_weights():
    case, agent = reference("identification")[9], jb.TrackAndStop(4, threshold="heuristic")
    counts = np.round(1e7 * np.array(case["weights"])).astype(int)
    wins = np.round(counts * np.array(case["means"])).astype(int)
    state, means = counted(agent, wins, counts - wins), wins / counts
    common = (wins + wins[1]) / (counts + counts[1])
    costs = counts[1] * kl(means[1], common) + counts * kl(means, common)
    verdict = agent.verdict(state)
    assert verdict.evidence == pytest.approx(np.delete(costs, 1).min(), rel=1e-3)
    assert verdict.threshold == pytest.approx(np.log((np.log(counts.sum()) + 1) / 0.1), rel=1e-5)
    assert verdict.established and verdict.leader == 1
    shares = agent.allocate(KEY, state, 10**5)[0] / 10**5
    np.testing.assert_allclose(shares, case["weights"], atol=0.02)


def test_tracking_first_raises_a_starved_arm():
    agent = jb.TrackAndStop(4)
    state = counted(agent, [2500, 2400, 0, 10], [2500, 2600, 20, 190])
    assert agent.allocate(KEY, state, 1)[0].tolist() == [0, 0, 1, 0]
    assert agent.allocate(KEY, state, 1000)[1].pulls[2] >= np.sqrt(11_219) - 2


def test_kinf_evidence_is_the_stopping_rules_and_never_above_it():
    agent, rng = jb.EBTCI(3, 0.05, threshold="jourdan"), np.random.default_rng(0)
    for _ in range(8):
        histories = [rng.beta(rng.uniform(0.5, 4), 2, 100) for _ in range(3)]
        ours = agent.verdict(fed(agent, histories))
        log = np.repeat(np.arange(3), 100), np.concatenate(histories)
        exact = jb.confidence.stopping_rule(*log, 3, lower=0, bound=1)
        assert ours.leader == exact.leader and ours.threshold == pytest.approx(exact.threshold)
        assert 0.97 * exact.evidence - 1e-3 <= ours.evidence <= exact.evidence + 1e-3


def test_the_thresholds_are_in_order():
    pair = np.random.default_rng(0).integers(1, 10 ** np.arange(1, 9), (2, 8)).astype(float)
    proved, total = thresholds.proved(0.05, 3, *pair), pair.sum(axis=0)
    np.testing.assert_allclose(proved, np.log(2 / 0.05 * 4 * (pair + 1).prod(axis=0) ** 0.5), 1e-5)
    assert (thresholds.heuristic(0.05, total) < thresholds.calibrated(0.05, total)).all()
    assert (thresholds.calibrated(0.05, total) < proved).all()
    assert (proved < thresholds.jourdan(0.05, 3, total)).all()


def test_a_mask_does_not_hide_a_rival_from_the_stopping_rule():
    agent = jb.TrackAndStop(4)
    state = counted(agent, [900, 899, 100, 100], [100, 101, 900, 900])
    decision, _ = agent.decide(KEY, state, 10**6, available=[True, False, True, True])
    assert not decision.done and decision.counts[1] == 0 < decision.counts.sum()


@pytest.mark.slow
def test_ebtci_splits_a_batch_between_the_leader_and_its_challenger():
    agent = AGENTS["EBTCI"]
    state = counted(agent, [600, 580, 100, 100], [400, 420, 900, 900])
    counts = allocations(agent, keys(64), state, 400)
    np.testing.assert_allclose(counts.mean(axis=0), [200, 200, 0, 0], atol=5)


def test_shares_follow_the_chances_of_being_best():
    case = reference("chance_best")[0]
    p, counts = np.array(case["chances"]), (case["successes"], case["failures"])
    others = (p / (1 - p)).sum() - p / (1 - p)
    for kind, plain in (jb.ExplorationSampling, p * (1 - p)), (jb.TopTwoThompson, p * (1 + others)):
        agent = kind(len(p))
        shares = agent.probabilities(counted(agent, *counts))
        np.testing.assert_allclose(shares, plain / plain.sum(), atol=2e-3)


@pytest.mark.parametrize("name", exhaustive_except(AGENTS, quick=["TrackAndStop", "Contenders"]))
def test_masked_arms_get_nothing_in_any_state(name):
    agent, rng = AGENTS[name], np.random.default_rng(0)
    for _ in range(60):
        counts = rng.integers(0, 10 ** rng.integers(0, 7, (2, 4)))
        mask, size = rng.permutation(4) <= rng.integers(4), int(10 ** rng.uniform(2, 7))
        given = agent.allocate(KEY, counted(agent, *counts), size, available=mask)[0]
        assert given.sum() == size and given.min() >= 0 and not given[~mask].any()


@pytest.mark.slow
def test_halving_drops_the_worse_half_after_each_round():
    env, agent = Bernoulli([0, 1, 0, 1, 0, 0, 1, 1]), jb.SuccessiveHalving(8, 2400)
    result = play(agent, env, ENDLESS, 1)
    assert sorted(result.pulls[0]) == [100] * 4 + [300] * 2 + [700] * 2
    assert result.num_batches == 3 and result.stopped and result.simple_regret == 0


def test_contenders_ignore_the_rewards_offset_and_scale():
    agent, rng = AGENTS["Contenders"], np.random.default_rng(0)
    histories = [rng.normal(mean, 1, 64) for mean in (0.3, 0.2, 0, -1)]
    plain, *others = (
        agent.allocate(KEY, fed(agent, [scale * h + shift for h in histories]), 500)[0]
        for scale, shift in ((1, 0), (1e-9, 0), (1e9, 0), (1, -1000))
    )
    assert plain[3] == 0 and plain.max() < 500
    np.testing.assert_allclose(others, [plain] * 3, atol=2)


@pytest.mark.slow
def test_a_batch_of_one_reaches_every_contender():
    agent = AGENTS["Contenders"]
    state = counted(agent, [12, 11, 10, 10], [8, 9, 10, 10])
    assert allocations(agent, keys(256), state, 1).mean(axis=0).min() > 0.1


def test_recommended_is_proved_with_delta_and_plans_for_a_horizon():
    sure = jb.recommended(3, 5.0, goal="best_arm", delta=0.05)
    assert (sure.threshold, sure.family, float(sure.bound)) == ("proved", "kinf", 5)
    assert jb.recommended(3, None, goal="best_arm", horizon=500).horizon == 500
    with pytest.raises(ValueError, match="below"):
        sure.update(sure.init(), 0, -0.5)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: jb.TrackAndStop(3, delta=1), "delta"),
        (lambda: jb.TrackAndStop(3, delta=0), "delta"),
        (lambda: jb.TrackAndStop(3, threshold="tight"), "threshold"),
        (lambda: jb.TrackAndStop(3, sigma=2), "sigma has no effect"),
        (lambda: jb.EBTCI(3, beta=1), "beta"),
        (lambda: jb.EBTCI(3, lower=2), "lower must be below"),
        (lambda: jb.Contenders(3, 0), "horizon"),
        (lambda: jb.ResidualHorizon(3, 100, steps=0), "steps"),
        (lambda: jb.recommended(3, goal="best_arm"), "horizon=.*delta="),
        (lambda: jb.recommended(3, goal="best_arm", horizon=9, delta=0.1), "not both"),
        (lambda: jb.recommended(3, None, goal="best_arm", delta=0.1), "no bound"),
        (lambda: jb.characteristic_time(Bernoulli([0.5, 0.5, 0.1])), "tie"),
        (lambda: jb.characteristic_time(Bernoulli([0.5])), "two arms"),
    ],
)
def test_bad_input_names_its_cause(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


def test_adaptive_batches_are_few_and_cost_under_half_as_much_again_as_the_papers_pulls():
    result = play(jb.TrackAndStop(4), PAPER, ENDLESS, 4000)
    assert result.stopped.all() and (result.simple_regret > 0).mean() < 0.1
    assert result.pulls.sum(axis=1).mean() < 1.5 * 4052 and result.num_batches.mean() < 12


def test_a_run_that_cannot_tell_the_arms_apart_ends_at_the_horizon():
    result = play(jb.TrackAndStop(4), Bernoulli([0, 0, 0, 0]), ENDLESS, 4000)
    assert not result.stopped.any() and (result.pulls.sum(axis=1) == 10**8).all()


@pytest.mark.exhaustive
def test_garivier_and_kaufmanns_pulls():
    result = play(jb.TrackAndStop(4), PAPER, [1] * 200_000, 2000)
    assert result.stopped.all()
    assert result.pulls.sum(axis=1).mean() == pytest.approx(4052, rel=0.08)


@pytest.mark.exhaustive
@pytest.mark.parametrize("agent", [jb.TrackAndStop(4), jb.EBTCI(4)], ids=["TrackAndStop", "EBTCI"])
@pytest.mark.parametrize("means", [[0.5, 0.499, 0.499, 0.499], [2e-3, 19e-4, 1e-3, 5e-4]])
def test_wrong_stops_are_rarer_than_delta_with_late_rewards(agent, means):
    result = play(agent, Bernoulli(means), jb.schedules.adaptive(10**9), 2000, delay=2)
    assert result.stopped.mean() > 0.99
    assert (result.stopped & (result.simple_regret > 0)).mean() < 0.1


@pytest.mark.exhaustive
def test_the_default_threshold_keeps_well_within_delta_on_a_tie():
    sizes = np.ceil(1.01 ** np.arange(1000)).astype(int)
    stops = play(jb.TrackAndStop(2), Bernoulli([0.5, 0.5]), sizes, 4000).stopped.mean()
    # If one arm were a hair better, half the stops would be wrong. The paper's threshold has 0.1.
    assert stops / 2 < 0.08


@pytest.mark.exhaustive
def test_kasy_and_sautmanns_regret():
    case = reference("exploration_sampling")[1]
    env, sizes = Bernoulli(case["means"]), [case["size"]] * case["waves"]
    ours = jb.recommended(env.num_arms, goal="best_arm", horizon=sum(sizes))
    regret = play(jb.ExplorationSampling(env.num_arms), env, sizes, 100_000).simple_regret.mean()
    assert regret == pytest.approx(case["exploration"], rel=0.1)
    assert play(ours, env, sizes, 100_000).simple_regret.mean() < 1.07 * regret  # 3 standard errors


@pytest.mark.exhaustive
def test_che_and_namkoongs_regret():
    def prior(key):
        return Bernoulli(jax.random.beta(key, 100, 100, (10,)))

    told = jb.ResidualHorizon(10, 500, prior_deviation=0.035)
    ours = jb.recommended(10, goal="best_arm", horizon=500)
    assert play(told, prior, [100] * 5, 2000).simple_regret.mean() == pytest.approx(0.0242, 0.08)
    assert play(ours, prior, [100] * 5, 20_000).simple_regret.mean() < 1.05 * 0.0242
