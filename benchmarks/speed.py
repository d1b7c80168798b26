"""Time jbandits beside a compiled loop, statrl and pymab, and print Markdown tables.

python benchmarks/speed.py                # every section
python benchmarks/speed.py loop           # only the ones named
"""

import argparse
import collections
import functools
import itertools
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import compiled_bimed as yardstick
import jax
import numpy as np
from timing import CORES, header, in_turns, mean_and_error, row, seconds, steady

import jbandits as jb
from jbandits._xla import platforms, sparse
from jbandits.agents import names

COINS = jb.envs.Bernoulli(yardstick.SIX)
SMOOTH = jb.envs.TruncatedGaussian(yardstick.SIX, 0.5)

TIMED = (
    "recommended:horizon=none", "recommended", "recommended:bound=none", "recommended:drift=true",
    "bimed", "imed", "med", "klucb", "ucb", "discounteducb", "exp3", "thompson", "npts",
)  # fmt: skip


def per_pull(agent, env, sizes, runs, repeats=3):
    """Nanoseconds of one core for each pull of `simulate`, and the time to compile."""
    compiling, wall, _ = steady(lambda: jb.simulate(agent, env, sizes, runs), repeats)
    return 1e9 * wall * CORES / (runs * np.sum(sizes)), compiling


def shape(family, arms, size, batches, runs):
    """The `arms` are means, or how many to draw; some of those draws have near ties."""
    drawn = np.ndim(arms) == 0
    locs = np.random.default_rng(arms).uniform(0.1, 0.9, arms) if drawn else np.array(arms)
    which = f"{arms} arms" if drawn else " ".join(f"{loc:g}" for loc in locs)
    label = f"{'continuous' if family else 'Bernoulli'}, {which}, {batches} x {size}"
    return label, (family, locs, 0.4, np.full(batches, size), runs)


SHAPES = dict(
    [
        *yardstick.WORKLOADS.items(),
        shape(0, 3, 5, 2000, 3000), shape(0, 5, 12, 800, 2000), shape(0, 10, 20, 500, 1500),
        shape(0, 9, 11, 700, 2500), shape(0, 4, 40, 400, 2000), shape(0, 12, 64, 250, 1800),
        shape(0, 7, 100, 150, 2000), shape(0, 5, 3000, 150, 700),
        shape(1, 4, 8, 1200, 1000), shape(1, 10, 20, 500, 1000), shape(1, 7, 12, 600, 900),
        shape(1, 5, 2000, 60, 500), shape(1, 8, 900, 80, 700),
        shape(0, 70, 400, 200, 300), shape(0, 90, 700, 150, 400),
        # The least favourable that we found: ties, awkward numbers of arms, and arms far apart.
        shape(0, [0.5] * 4, 10, 1000, 2000), shape(0, 13, 15, 600, 1500),
        shape(0, [0.41, 0.48, 0.55, 0.59, 0.59], 8, 1000, 1000),
        shape(0, [0.01, 0.02, 0.04, 0.05, 0.05], 10, 1000, 2000), shape(0, 15, 40, 250, 1500),
        shape(1, [0.18, 0.35, 0.89], 10, 500, 1000), shape(1, 12, 10, 500, 800),
        shape(1, [0.1, 0.2, 0.2, 0.3, 0.4, 0.5, 0.6, 0.65, 0.75, 0.89], 800, 80, 500),
        shape(0, 83, 250, 200, 300), shape(0, 100, 300, 200, 256),
        shape(1, 6, 50, 200, 1000), shape(1, 9, 130, 150, 700), shape(1, 50, 700, 40, 200),
    ]
)  # fmt: skip


def problem_of(family, locs, sigma, sizes, runs):
    env = jb.envs.TruncatedGaussian(locs, sigma) if family else jb.envs.Bernoulli(locs)
    return jb.BIMED(len(locs)), env, sizes, runs


def loop(family, locs, sigma, *shape):
    """Each run's regret in the compiled loop."""
    means = yardstick.true_means(family, locs, sigma)
    return yardstick.final_pulls(family, locs, sigma, *shape, 1) @ (means.max() - means)


def workload_of(family, locs, sigma, sizes, runs):
    size = "up to 20" if sizes.max() <= 20 else "40 to 130" if sizes.max() <= 130 else "800 or more"
    kind = "50 to 100 arms" if len(locs) >= 50 else f"batches of {size}"
    return f"{'Continuous' if family else 'Bernoulli'}, {kind}"


def against_the_loop():
    columns = (
        "Loop, s",
        "`simulate`",
        "Public JAX alone",
        "Our regret",
        "Its regret",
        "Errors apart",
    )
    header("Times faster than the compiled loop", "Workload", *columns)
    found = collections.defaultdict(list)
    for label, given in SHAPES.items():
        simulate = functools.partial(jb.simulate, *problem_of(*given), 1)
        (theirs, ours, portable), (regret, result, _) = in_turns(
            functools.partial(loop, *given),
            simulate,
            mock.patch.dict(os.environ, JBANDITS_PORTABLE="1")(simulate),
        )
        regrets = result.regret[:, -1], regret
        error = np.sqrt(np.var(regrets, axis=1).sum() / len(regret))
        apart = abs(regrets[0].mean() - regret.mean()) / (error or 1)  # equal arms have no regret
        ratios = f"**{theirs / ours:.1f}**", f"{theirs / portable:.1f}"
        row(label, f"{theirs:.2f}", *ratios, *map(mean_and_error, regrets), f"{apart:.1f}")
        found[workload_of(*given)].append((theirs / ours, theirs / portable))
    header("Their least, median and most", "Workload", "Shapes", "`simulate`", "Public JAX alone")
    for workload, ratios in sorted(found.items()):
        spread = np.percentile(ratios, [0, 50, 100], axis=0).T
        row(workload, len(ratios), *(", ".join(f"{x:.1f}" for x in own) for own in spread))


def first_calls():
    agents, kinds = ("BIMED", "recommended"), ("Bernoulli", "continuous")
    columns = (f"`{agent}`, {kind}" for kind in kinds for agent in agents)
    header("Seconds of compiling, each in a new process", "Arms, schedule", *columns)
    script = """
import numpy as np, jbandits as jb, timing
env, sizes = jb.envs.{}, jb.schedules.{}
agent = jb.{}(env.num_arms)
print(timing.steady(lambda: jb.simulate(agent, env, sizes, 256), 1)[0])"""
    for arms, schedule in [
        (6, "constant(10, 10_000)"), (6, "constant(1000, 100_000)"), (6, "linear(100_000)"),
        (100, "linear(100_000)"),
    ]:  # fmt: skip
        means, cells = f"np.linspace(0.1, 0.9, {arms})", []
        envs = f"Bernoulli({means})", f"TruncatedGaussian({means}, 0.5)"
        for env, agent in itertools.product(envs, agents):
            command = [sys.executable, "-c", script.format(env, schedule, agent)]
            times = [subprocess.check_output(command, cwd=Path(__file__).parent) for _ in range(2)]
            cells.append(f"{min(map(float, times)):.1f}")
        row(f"{arms}, `{schedule}`", *cells)


def ten_times_more():
    header("Ten times more, from 100 arms, 64 runs and 200 x 500", "Of", "Bernoulli", "Continuous")

    def wall(family, arms=100, runs=64, batches=200, size=500):
        locs = np.linspace(0.1, 0.9, arms)
        env = jb.envs.TruncatedGaussian(locs, 0.5) if family else jb.envs.Bernoulli(locs)
        return steady(lambda: jb.simulate(jb.BIMED(arms), env, [size] * batches, runs))[1]

    base = wall(0), wall(1)
    for name, value in {"runs": 640, "batches": 2000, "size": 5000, "arms": 1000}.items():
        row(name, *(f"{wall(family, **{name: value}) / base[family]:.1f}" for family in (0, 1)))


def against_statrl():
    from statrl.settings.bandits.stochastic.batch.agents.BIMED import BIMED
    from statrl.settings.bandits.stochastic.batch.envs import parametric
    from statrl.settings.bandits.stochastic.batch.interaction import BatchBanditInteraction

    header(
        "Against statrl, for each core",
        "Workload",
        "Ours, ns a pull",
        "statrl",
        "Times faster",
        "Compiling, s",
    )
    coins = parametric.BatchBernoulliBandit(list(yardstick.SIX))
    smooth = parametric.BatchTruncatedGaussianBandit(list(yardstick.SIX), sigma=0.5)
    for name, peer, capacity in [
        ("bernoulli-small-batches", coins, None),
        ("continuous-small-batches", smooth, None),
        ("continuous-small-batches", smooth, 10_000),
    ]:
        _, env, sizes, runs = problem_of(*SHAPES[name])
        theirs = (
            1e5 * steady(lambda peer=peer: BatchBanditInteraction().run(peer, BIMED(6), 1000))[1]
        )
        jax.clear_caches()
        ours, compiling = per_pull(
            jb.BIMED(6, capacity=capacity), env, sizes, runs // 8 if capacity else runs
        )
        label = name + (", exact mode" if capacity else "")
        row(
            label, f"{ours:,.1f}", f"{theirs:,.0f}", f"**{theirs / ours:,.0f}**", f"{compiling:.1f}"
        )


def own_vmap():
    if CORES > 1:  # XLA sizes its thread pool at start, so one core needs a new process
        core = str(min(os.sched_getaffinity(0)))
        subprocess.run(["taskset", "-c", core, sys.executable, __file__, "vmap"], check=True)
        return
    header("Your own `jit(vmap(rollout))`, on one core", "Workload", "Loop, s", "Times faster")
    for label, given in SHAPES.items():
        agent, env, sizes, runs = problem_of(*given)
        if sizes[0] <= 100:
            own = jax.jit(jax.vmap(lambda key, p=(agent, env, sizes): jb.rollout(key, *p).regret))
            keys = jax.random.split(jax.random.key(0), runs)
            calls = functools.partial(loop, *given), functools.partial(own, keys)
            theirs, ours = in_turns(*calls, rounds=3)[0]
            row(label, f"{theirs:.2f}", f"**{theirs / ours:.1f}**")


def eager_calls():
    header("Eager calls, 6 arms and 10 pulls", "Call", "Median, µs")
    agent, key, rewards = (
        jb.BIMED(6),
        jax.random.key(0),
        np.random.default_rng(0).random((2000, 10)),
    )
    state, times = agent.init(), []
    for batch in rewards:
        playing, (arms, state) = seconds(lambda state=state: agent.batchplay(key, state, 10))
        updating, state = seconds(lambda a=(state, arms, batch): agent.batchupdate(*a))
        times.append((playing, updating))
    for name, median in zip(("batchplay", "batchupdate"), np.median(times, axis=0), strict=True):
        row(f"`{name}`", f"{1e6 * median:.0f}")


def by_batch_size(env, agents, sizes):
    title = f"{type(env).__name__} arms, ns a pull for each core"
    header(title, "Agent", *(f"Size {size:,}" for size in sizes))
    for name in agents:
        cells = []
        for size in sizes:
            schedule = [size] * max(10_000 // size, 20)
            agent = names.build(name, 6, sizes=schedule, means=env.means)
            repeats = 3 if name in ("thompson", "npts") else 15  # the others take milliseconds
            cells.append(f"{per_pull(agent, env, schedule, 512 * CORES, repeats)[0]:.3g}")
        row(name, *cells)


def every_agent():
    by_batch_size(COINS, TIMED, (1, 12, 20, 21, 32, 33, 60, 130, 5000))


def continuous_agents():
    by_batch_size(SMOOTH, ("recommended", "bimed", "ucb"), (12, 32, 33, 60, 128, 129, 500, 5000))


def large_draws():
    header("Batches of 5,000: times what `recommended` takes", "Arms", "`Thompson`", "`NPTS`")
    for label, env, lower in ("Bernoulli", COINS, 0), ("Continuous", SMOOTH, -1):
        agents = jb.recommended(6), jb.Thompson(6, lower=lower), jb.NPTS(6)
        base, *others = (per_pull(agent, env, [5000] * 20, 512 * CORES)[0] for agent in agents)
        row(label, *(f"{own / base:.1f}" for own in others))


def host_waits():
    """Play the accelerator's form here, and count what would depend on data there."""
    title = "Loop tests and branches of each batch, in the accelerator's form"
    header(title, "Workload", "Rows served whole", "Gathered, as in large tiles")
    tests = []

    def noted(value):
        jax.debug.callback(lambda: tests.append(1))
        return value

    def while_loop(going, step, start, plain=jax.lax.while_loop):
        return plain(lambda carry: noted(going(carry)), step, start)

    def fori_loop(first, stop, step, start, plain=jax.lax.fori_loop):
        if isinstance(stop, int):
            return plain(first, stop, step, start)
        return plain(first, noted(stop), lambda *args: noted(step(*args)), start)

    def cond(condition, *args, plain=jax.lax.cond):
        return plain(noted(condition), *args)

    counting = mock.patch.multiple(jax.lax, while_loop=while_loop, fori_loop=fori_loop, cond=cond)
    for label in (
        "bernoulli-small-batches",
        "continuous-small-batches",
        "continuous-large-batches",
    ):
        agent, env, sizes, _ = problem_of(*SHAPES[label])
        keys, cells = jax.random.split(jax.random.key(0), 1024), []
        for least in (sparse._ACCELERATOR_GROUP, 1):
            tests.clear()
            jax.clear_caches()
            groups = mock.patch.object(sparse, "_ACCELERATOR_GROUP", least)
            with counting, groups, platforms.target("gpu"):
                run = functools.partial(
                    jb.rollout, agent=agent, env=env, sizes=sizes, checkpoints=1
                )
                jax.jit(jax.vmap(lambda key, run=run: run(key).pulls))(keys)
                jax.effects_barrier()
            cells.append(f"{len(tests) / len(sizes):.1f}")
        row(label, *cells)


def against_pymab():
    import pymab
    from pymab import distributions, policies

    header(
        "Against pymab, batches of one, for each core",
        "Agent",
        "Ours, ns a pull",
        "pymab",
        "Times faster",
    )
    env = pymab.BanditEnvironment(means=yardstick.SIX, reward_model=distributions.BernoulliReward())
    config = pymab.ExperimentConfig(horizon=10_000, n_replicates=10, seed=0, backend="rust")
    for agent, policy in [
        (jb.Thompson(6), policies.BernoulliThompsonSamplingPolicy(n_arms=6)),
        (jb.KLUCB(6), policies.KLUCBPolicy(n_arms=6)),
    ]:
        experiment = pymab.Experiment(environment=env, policies={"peer": policy}, config=config)
        theirs = 1e4 * steady(experiment.run)[1]  # it runs on one core
        ours = per_pull(agent, COINS, [1] * 10_000, 512 * CORES)[0]
        row(type(agent).__name__, f"{ours:,.0f}", f"{theirs:,.0f}", f"**{theirs / ours:.1f}**")


def scaling_plot():
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    by_size, by_runs = figure.subplots(1, 2)
    sizes, runs = [1, 3, 10, 32, 100, 1000, 10_000], [1, 10, 100, 1000, 10_000]
    for family, env, label, colour in [
        (0, COINS, "Bernoulli", "#0072B2"),
        (1, SMOOTH, "continuous", "#D55E00"),
    ]:
        for axes, grid, shapes in [
            (by_size, sizes, [(size, 256) for size in sizes]),
            (by_runs, runs, [(10, count) for count in runs]),
        ]:
            problems = [(np.full(100, size), count) for size, count in shapes]
            ours = [steady(lambda p=p, e=env: jb.simulate(jb.BIMED(6), e, *p))[1] for p in problems]
            theirs = [
                steady(
                    lambda p=p, f=family: yardstick.final_pulls(f, yardstick.SIX, 0.5, *p, 0), 1
                )[1]
                for p in problems
            ]
            axes.loglog(grid, ours, "os"[family] + "-", color=colour, label=f"jbandits, {label}")
            axes.loglog(
                grid,
                theirs,
                "os"[family] + ":",
                color=colour,
                fillstyle="none",
                label=f"compiled loop, {label}",
            )
    by_size.set(xlabel="batch size", ylabel="seconds", title="256 runs of 100 batches")
    by_runs.set(xlabel="runs", title="100 batches of 10")
    by_size.legend(frameon=False, fontsize=8)
    figure.savefig("scaling.png", dpi=110)
    print("\nSaved scaling.png")


SECTIONS = {
    "loop": against_the_loop,
    "compile": first_calls,
    "scale": ten_times_more,
    "statrl": against_statrl,
    "vmap": own_vmap,
    "eager": eager_calls,
    "agents": every_agent,
    "continuous": continuous_agents,
    "draws": large_draws,
    "waits": host_waits,
    "pymab": against_pymab,
    "plot": scaling_plot,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    sections = parser.parse_args().sections or SECTIONS
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {CORES} core(s)")
    for section in sections:
        SECTIONS[section]()
