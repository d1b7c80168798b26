import copy
import pickle
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import jbandits as jb
from jbandits.stateful import BIMED, Stateful

ARMS = [0, 0, 0, 1, 1, 1, 1, 2, 2]
REWARDS = [0.1, 0.5, 0.3, 0.9, 0.6, 0.7, 0.8, 0.2, 0.75]


def statrl(module):
    return pytest.importorskip(f"statrl.settings.bandits.stochastic.{module}")


def warmed(**options):
    agent = BIMED(3, **options)
    agent.batchupdate(ARMS, REWARDS)
    return agent


def fresh_batch(agent):
    agent.reset()
    return tuple(agent.batchplay(100))  # uniformly random, so it shows the stream


def attributes(agent):
    arrays = (agent.nbDraws, agent.nbDraws_start, agent.indexes, *jax.tree.leaves(agent.state))
    arrays += (agent.cumRewards, agent.meanRewards, agent.maxMeans)
    return (
        copy.deepcopy(agent.rewardHistory),
        agent.x_threshold,
        [x.tobytes() for x in map(np.asarray, arrays)],
    )


def test_a_batch_and_its_attributes_are_those_of_statrl():
    theirs, ours = statrl("batch.agents.BIMED").BIMED(3), warmed()
    theirs.reset()
    theirs.nbDraws += np.bincount(ARMS)
    theirs.batchupdate(ARMS, REWARDS)
    rng = np.random.default_rng(0)
    for size in (20, 100, 17, 60):
        arms = ours.batchplay(size)
        assert arms == theirs.batchplay(size)
        assert type(arms) is list and {type(arm) for arm in arms} == {int}
        assert ours.x_threshold == pytest.approx(theirs.x_threshold)
        np.testing.assert_allclose(ours.indexes, theirs.indexes, rtol=1e-3)
        np.testing.assert_array_equal(ours.nbDraws_start, theirs.nbDraws_start)
        rewards = rng.beta(np.array([2, 4, 3])[arms], 2).tolist()
        for agent in (ours, theirs):
            agent.batchupdate(arms, rewards)
        for name in ("nbDraws", "nbDraws_start"):
            np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
        for name in ("cumRewards", "meanRewards", "maxMeans"):
            mine, outside = getattr(ours, name), getattr(theirs, name)
            np.testing.assert_allclose(mine, outside, rtol=1e-13, strict=True)
            assert type(mine) is type(outside)
    assert max(map(len, ours.rewardHistory)) > ours.agent.capacity
    for name in ("name", "nbArms", "bound", "rewardHistory"):
        assert getattr(ours, name) == getattr(theirs, name)


def test_the_sums_and_means_start_as_in_statrl():
    theirs, ours = statrl("batch.agents.BIMED").BIMED(3), BIMED(3)
    theirs.reset()
    for name in ("cumRewards", "meanRewards", "maxMeans"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)


def test_the_sums_and_means_cover_the_rewards_that_came_in():
    agent = Stateful(jb.UCB(3), seed=0)
    agent.batchplay(16)
    agent.batchupdate([0, 0, -1, 1], [-0.25, -0.5, np.nan, -2.0])
    agent.cumRewards[:] = 9
    copy.deepcopy(agent).update(2, 1.0)
    restored = Stateful(agent.agent)
    restored.state = agent.state
    for each in (agent, restored, pickle.loads(pickle.dumps(agent))):
        assert each.cumRewards.tolist() == [-0.75, -2, 0]
        assert each.meanRewards.tolist() == [-0.375, -2, 0]
        assert each.maxMeans == -0.375


def test_the_seed_can_be_read_and_set():
    agent = BIMED(3)
    assert (agent.seed, BIMED(3, seed=4).seed) == (None, 4)
    agent.batchplay(100)
    agent.seed = 4
    assert agent.nbDraws.sum() == 100
    assert len({fresh_batch(copy.deepcopy(agent)) for _ in range(3)}) == 3
    assert fresh_batch(agent) == fresh_batch(BIMED(3, seed=4))
    with pytest.raises(ValueError, match="seed"):
        agent.seed = -1
    assert agent.seed == 4
    agent.reset(seed=5)
    assert agent.seed == 5


@pytest.mark.exhaustive
def test_seeded_replicates_differ_and_repeat_in_statrls_process_pool(tmp_path):
    interaction = statrl("batch.interaction").BatchBanditInteraction()
    bandit = statrl("anytime.envs.parametric").BernoulliBandit([0.0, 0.0, 1.0])  # no chance here
    env = statrl("batch.environment").BatchMAB(bandit, [100] * 3)
    import joblib
    from statrl.experiments import onerun, parallelruns

    def scores(backend):
        with joblib.parallel_config(backend):
            files, _ = parallelruns.multicoreRuns(
                env, BIMED(3, seed=5), interaction, 4, 3, onerun.oneRunWithDump, f"{tmp_path}/"
            )
        return [tuple(pickle.loads(Path(name).read_bytes())) for name in files]

    in_workers = scores("loky")
    assert len(set(in_workers)) > 1
    assert in_workers == scores("sequential")
    assert all(score[2] - score[1] > 90 for score in in_workers)


@pytest.mark.parametrize("seed", [None, 7])
def test_every_reset_and_every_deep_copy_has_its_own_stream(seed):
    def batches(agent):
        copies = [copy.deepcopy(agent) for _ in range(3)]
        copies += [copy.deepcopy(copies[0]) for _ in range(2)]
        return [fresh_batch(each) for each in (agent, *copies) for _ in range(2)]

    first, second = batches(BIMED(3, seed=seed)), batches(BIMED(3, seed=seed))
    assert len(set(first)) == len(first)
    assert first == second if seed else not set(first) & set(second)


def test_unseeded_pickles_have_their_own_streams():
    frozen = pickle.dumps(BIMED(3))
    assert fresh_batch(pickle.loads(frozen)) != fresh_batch(pickle.loads(frozen))


def test_seeds_use_all_their_bits_and_reset_takes_one():
    batches = [fresh_batch(BIMED(3, seed=seed)) for seed in (0, 1, 2**32)]
    assert len(set(batches)) == 3
    agent = BIMED(3)
    agent.batchplay(100)
    agent.reset(seed=1)
    assert tuple(agent.batchplay(100)) == batches[1] == tuple(BIMED(3, seed=1).batchplay(100))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_with_the_same_run_apart_from_the_original(clone):
    agent = BIMED(3)
    agent.batchupdate([0, 1, 2], [0.5, 0.5, 0.5])  # tied, so the next batch is random
    twin = clone(agent)
    assert twin.batchplay(100) == agent.batchplay(100)
    twin.update(0, 0.25)
    assert agent.rewardHistory == [[0.5]] * 3


def test_batches_do_not_repeat_a_key():
    agent = Stateful(jb.Uniform(3), seed=0)
    assert agent.batchplay(100) != agent.batchplay(100)
    assert (agent.name, agent.nbArms, agent.bound) == ("Uniform", 3, np.inf)


def test_reset_forgets_everything():
    agent = warmed()
    agent.batchplay(20)
    agent.reset()
    assert attributes(agent) == attributes(BIMED(3))


def test_new_sizes_compile_nothing(caplog):
    def play(size):
        agent.batchupdate(agent.batchplay(size), [0.5] * size)

    agent = warmed()
    play(20)
    with jax.log_compiles():
        for size in range(17, 129, 7):
            play(size)
        assert "Compiling" not in caplog.text
        jax.jit(lambda: 0)()
        assert "Compiling" in caplog.text


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("batchupdate", ([0, 1], [0.5, np.nan]), "NaN"),
        ("batchupdate", ([0, 1], [0.5, 1.5]), "above the bound"),
        ("batchupdate", ([0, 3], [0.5, 0.5]), "unknown arm"),
        ("batchupdate", ([0, 1], [0.5]), "lengths differ"),
        ("batchupdate", ([0, -2], [0.5, 0.5]), "unknown arm"),
        ("batchupdate", ([0, 1], [0.5, -1e30]), "too large"),
        ("update", (0.5, 0.5), "whole number"),
        ("update", (0, [0.5, 0.5]), "single number"),
        ("batchplay", (-1,), "negative"),
        ("reset", (-1,), "seed"),
    ],
)
def test_a_refused_call_changes_nothing(method, arguments, cause):
    agent, untouched = BIMED(3, seed=0), BIMED(3, seed=0)
    with pytest.raises(ValueError, match=cause):
        getattr(agent, method)(*arguments)
    assert attributes(agent) == attributes(untouched)
    assert agent.batchplay(100) == untouched.batchplay(100)


def test_padding_and_empty_batches_leave_no_trace():
    agent = BIMED(3)
    assert agent.batchplay(0) == []
    agent.batchupdate([], [])
    agent.batchupdate([1, -1], [0.1, np.nan])
    assert agent.rewardHistory == [[], [0.1], []]
    assert agent.nbDraws.tolist() == [0, 1, 0]


def test_late_rewards_are_not_zeros():
    agent = BIMED(3, seed=0)
    agent.batchplay(100)
    agent.batchupdate([0, 1], [0.75, 0.25])
    assert agent.state.means.tolist() == [0.75, 0.25, 0]
    assert agent.nbDraws.sum() == 100


def test_a_loop_of_play_and_update_recovers_from_a_bad_start():
    agent = BIMED(3, seed=0)
    agent.batchupdate([0, 1, 2], [0.3, 0.1, 0.1])  # a greedy agent never tries arm 2 again
    for _ in range(200):
        arm = agent.play()
        agent.update(arm, [0.3, 0.1, 0.9][arm])
    assert agent.nbDraws.sum() == 203
    assert agent.nbDraws[2] > 150


@pytest.mark.parametrize(("scale", "shift"), [(1, -8), (2.0**40, 0)])
def test_moving_rewards_and_bound_together_changes_nothing(scale, shift):
    plain, moved = BIMED(3, seed=0), BIMED(3, scale + shift, seed=0)
    arms, rewards = [0, 0, 1, 1], np.array([0.125, 0.5, 0.5, 0.75])  # arm 2 is never pulled
    plain.batchupdate(arms, rewards)
    moved.batchupdate(arms, scale * rewards + shift)
    assert moved.batchplay(20) == plain.batchplay(20)
    assert plain.indexes[0] > plain.indexes[1]
    np.testing.assert_allclose(moved.indexes, plain.indexes, rtol=1e-5)


def test_a_mean_at_the_bound_makes_the_other_indexes_infinite():
    agent = BIMED(3, seed=0)
    agent.batchupdate([0, 1, 2], [0.5, 1.0, 0.0])
    assert agent.batchplay(20) == [1] * 20
    assert agent.indexes.tolist() == [np.inf, 0, np.inf]


@pytest.mark.exhaustive
@pytest.mark.parametrize("x64", [False, True])
def test_the_shell_holds_the_state_of_the_pure_agent(x64):
    with jax.enable_x64(x64):
        shell, rng = BIMED(3, seed=0), np.random.default_rng(0)
        state = shell.agent.init()
        for _ in range(4):
            arms, rewards = shell.batchplay(100), rng.random(100)
            shell.batchupdate(arms, rewards)
            state = shell.agent.batchupdate(state, arms, rewards)
        shell.batchplay(0)
        chex.assert_trees_all_equal(shell.state[:4], state[:4])


def test_editing_an_array_after_an_update_changes_nothing():
    agent, arms, rewards = BIMED(2), np.array([0, 1]), np.array([0.25, 0.5])
    agent.batchupdate(arms, rewards)
    arms[:], rewards[:] = 0, 1
    assert (agent.rewardHistory, agent.state.means.tolist()) == ([[0.25], [0.5]], [0.25, 0.5])


def test_arms_of_a_narrow_type_are_counted():
    agent = Stateful(jb.Uniform(128))
    agent.batchupdate(np.int8([127]), [0.5])
    assert agent.nbDraws[127] == 1


def test_a_reward_outside_the_support_is_refused():
    with pytest.raises(ValueError, match="outside the support"):
        BIMED(2, support=(0, 1)).update(0, 0.5)


def test_pulls_past_the_counters_are_refused():
    agent = BIMED(3)
    agent.state = agent.state._replace(pulls=jax.numpy.array([2**31 - 31, 0, 0]))
    agent.batchupdate(agent.batchplay(20), [0.5] * 20)
    agent.batchplay(10)
    with pytest.raises(ValueError, match="overflows"):
        agent.batchplay(1)


def test_keywords():
    agent = BIMED(nbArms=3, bound=0.1, name="mine", horizon=100, batchagnostic=True)
    assert (agent.name, agent.bound) == ("mine", 0.1)
    with pytest.raises(ValueError, match="did you mean 'seed'"):
        BIMED(3, sed=1)
    with pytest.raises(TypeError, match="must be an Agent"):
        Stateful(3)
