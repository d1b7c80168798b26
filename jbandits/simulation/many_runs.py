"""Many runs: tiled to fit the cache, and spread over every core, device and host."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandits._base import checks
from jbandits._numerics import streams
from jbandits._xla import lanes
from jbandits.core import faults
from jbandits.core.agent import Agent
from jbandits.core.counting import SizeRange
from jbandits.envs.base import Environment
from jbandits.simulation import checkpoints, logs, one_run, results, tiling
from jbandits.simulation.checkpoints import DEFAULT, Request
from jbandits.simulation.matching import Schedule, check_match, check_schedule
from jbandits.simulation.metrics import Metric, Metrics, at_checkpoints
from jbandits.simulation.results import PER_RUN, Result
from jbandits.simulation.workers import Workers

Prior = Callable[[Array], Environment]
"""A function from a key to an environment, for a fresh problem in each run."""

MAX_RUNS = 10**8

_LOG_COPIES = 4  # it is sorted, and several tiles wait for the metrics
_SHIFTS, _BITS = (0, 11, 22), 11  # so that no tile's sum of a part overflows


def run_keys(seed: Any, numbers: Any, stream: int = 0) -> Array:
    """Run `i` has the key `fold_in(key(seed), i)`; its environment, if drawn, has another."""
    return streams.fold_in(streams.wrap((seed[0], seed[1])), numbers, stream)


def _sum_in_parts(pulls: Array) -> Array:
    parts = [(pulls >> shift) & (2**_BITS - 1) for shift in _SHIFTS[:-1]] + [pulls >> _SHIFTS[-1]]
    return jnp.stack(
        lax.reduce(tuple(parts), (0, 0, 0), lambda a, b: tuple(map(lax.add, a, b)), [0])
    )


@functools.cache
def tile_function(
    env_per_run: bool, delay: int, sizes: SizeRange, whole: bool, room: logs.Room | None = None
) -> Callable[..., Any]:
    """The work of one tile of runs. It keeps their `whole` traces only if asked."""

    def one(key: Array, env: Environment, agent: Agent, schedule: Schedule) -> Any:
        problem = key, agent, env, schedule, None, None
        trace, fault = one_run.run(*problem, delay=delay, sizes=sizes, room=room)
        kept = (*PER_RUN, "allocation") + ("batches",) * (schedule.sizes is None)
        return {name: getattr(trace, name) for name in kept} | {
            "trace": trace if whole else None
        }, fault

    def tile(seed: Array, numbers: Array, env: Environment, runs: Array, *shared: Any) -> Any:
        keys = run_keys(seed, numbers)
        if len(numbers) > 1:
            with lanes.expected_runs(len(numbers)):
                axes = 0, 0 if env_per_run else None, None, None
                out, fault = jax.vmap(one, axes)(keys, env, *shared)
        else:
            env = jax.tree.map(lambda x: x[0], env) if env_per_run else env
            out, fault = jax.tree.map(lambda x: jnp.asarray(x)[None], one(keys[0], env, *shared))
        pulls = jnp.where((numbers < runs)[:, None, None], out.pop("allocation"), 0)
        return out, fault, _sum_in_parts(pulls)[None]

    return tile


@functools.partial(jax.jit, static_argnums=0)
def draw_envs(prior: Prior, seed: Array, numbers: Array) -> Environment:
    """The environments of the runs with these `numbers`, along a first axis."""
    return jax.vmap(prior)(run_keys(seed, numbers, stream=1))


@jax.jit
def _means(envs: Environment) -> Array:
    return jax.vmap(lambda env: jnp.asarray(env.means, float))(envs)


@jax.jit
def _checked(agent: Agent, envs: Environment) -> Array:
    return jax.vmap(lambda env: check_match(jnp.zeros(()), agent, env))(envs)


def _padded(schedule: Schedule, request: Request) -> Schedule:
    """Padding lets schedules of similar length share compiled code."""
    sizes, marks, inside = schedule
    if sizes is not None:
        sizes = np.pad(sizes, (0, max(1024, 2 ** len(sizes).bit_length()) - len(sizes)))
    if checkpoints.counted(request):
        count = min(checks.static_count(request, "checkpoints"), DEFAULT)
        marks = np.pad(marks, (0, max(count - len(marks), 0)), "edge")
    return Schedule(sizes, marks, inside)


def _times_and_batches(schedule: Schedule) -> tuple[np.ndarray, np.ndarray | None]:
    sizes, marks, inside = schedule
    if sizes is None:
        return marks.astype(np.int64), None
    if inside is None:
        return np.cumsum(np.pad(sizes, (1, 0)), dtype=np.int64)[marks], marks
    return inside.times.astype(np.int64), marks[inside.after]


class Simulation:
    """A checked problem, ready to play any of its runs."""

    def __init__(
        self,
        agent: Agent,
        env: Environment | Prior,
        sizes: Any,
        runs: int,
        seed: int,
        delay: int,
        checkpoints: Request,
        metrics: Metrics | None = None,
        log: bool | str = False,
    ) -> None:
        self.agent, self.env, self.seed = agent, env, streams.seed_words(seed)
        self.runs = checks.static_count(runs, "runs", 1, MAX_RUNS)
        self.delay = checks.static_count(delay, "delay", most=one_run.MAX_DELAY)
        self.schedule = check_schedule(agent, sizes, checkpoints)
        self.times, self.batches = _times_and_batches(self.schedule)
        self.room = logs.room_for(log, self.schedule, agent.num_arms)
        if self.room is not None and not metrics:
            raise ValueError("only metrics read these runs' logs: give some, or use rollout")
        self.metrics: list[Metric] = []
        results.check_size(self.values(1))
        self._padded = _padded(self.schedule, checkpoints)

        self.example = env(jax.random.key(0)) if callable(env) else env
        check_match(None, agent, self.example)
        self._sizes = self.schedule.size_range(self.example)
        self.worth = np.asarray(agent.worth(self.example), checks.real_dtype())
        means = checks.reals(self.example.means, "means")
        self.means = means if self.example.steady else np.full_like(means, np.nan)
        self.metrics = self._checked_metrics({} if metrics is None else metrics)

        self.workers = workers = Workers.here()
        rows = len(self._padded.marks) + self.delay
        if self.room is not None:
            rows += _LOG_COPIES * self.room.values(agent.num_arms) // agent.num_arms
        job = agent, self.example, self._sizes.layout, rows, self.runs
        self.tile = workers.devices * tiling.tile_size(
            *job, workers.devices * workers.threads, workers.memory
        )

    def _checked_metrics(self, metrics: Metrics) -> list[Metric]:
        if not isinstance(metrics, Mapping):
            raise TypeError(f"metrics must be a dict from name to function; got {metrics!r:.60}")
        if not metrics:
            return []
        problem = jax.random.key(0), self.agent, self.example, self.schedule, None, None
        run = functools.partial(one_run.run, delay=self.delay, sizes=self._sizes, room=self.room)
        trace = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), jax.eval_shape(run, *problem)[0]
        )
        return [Metric(name, function, trace, self.example) for name, function in metrics.items()]

    def values(self, runs: int) -> int:
        """How many numbers the results of so many runs hold."""
        points, arms = len(self.times), self.agent.num_arms
        own = points + arms + len(PER_RUN) - 2 + sum(metric.size for metric in self.metrics)
        return runs * (own + arms * callable(self.env)) + 2 * points * arms

    def _envs(self, first: int) -> Environment:
        """That of the tile from run `first` on, or one for each of its runs."""
        if not callable(self.env):
            return self.env
        # Spare runs repeat the last, so that no environment is drawn that was not asked for.
        numbers = np.arange(first, first + self.tile, dtype=np.uint32)
        env = draw_envs(self.env, self.seed, np.minimum(numbers, self.runs - 1))
        if env.steady:
            check_match(None, self.agent, env)
        else:  # its members may be worked out from its fields, which only one run's can be
            jax.block_until_ready(_checked(self.agent, env))
        return env

    def _arguments(self, first: int, env: Environment) -> tuple[Any, ...]:
        numbers = np.arange(first, first + self.tile, dtype=np.uint32)
        return jax.device_get(
            (self.seed, numbers, env, np.uint32(self.runs), self.agent, self._padded)
        )

    def tiles(self, first: int = 0) -> Iterator[Result]:
        """The results of the runs from `first` on, a tile at a time and in order."""
        per_run, starts = callable(self.env), range(first, self.runs, self.tile)
        kept = bool(self.metrics), self.room
        function = tile_function(per_run, self.delay, self._sizes, *kept)
        envs, ahead = itertools.tee(map(self._envs, starts))
        split = (False, True, per_run, False, False, False)
        played = self.workers.map(function, split, map(self._arguments, starts, ahead))
        for start, (out, fault, parts), env in zip(starts, played, envs, strict=True):
            traces, runs = out.pop("trace"), min(self.tile, self.runs - start)
            out, fault = jax.tree.map(operator.itemgetter(slice(runs)), (out, fault))
            faults.refuse(None, fault)
            yield self._result(out, parts.sum(axis=0, dtype=float), traces, env)

    def _result(
        self, out: dict[str, Any], parts: np.ndarray, traces: one_run.Trace, env: Environment
    ) -> Result:
        shown, runs, per_run = slice(len(self.times)), len(out["pulls"]), callable(self.env)
        if self.metrics:
            traces = at_checkpoints(traces, lambda x: x[:, shown])
        means = np.asarray(_means(env))[:runs] if per_run and env.steady else self.means
        own = {
            "regret": out["regret"][:, shown],
            "batches": out["batches"][:, shown].mean(axis=0) if "batches" in out else self.batches,
            "allocation": np.tensordot(2.0 ** np.array(_SHIFTS), parts, 1)[shown] / runs,
            "means": means,
            "metrics": {own.name: own(traces, env, per_run, runs) for own in self.metrics},
        }
        return Result(times=self.times, **out | own)


def simulate(
    agent: Agent,
    env: Environment | Prior,
    sizes: Any,
    runs: int = 1000,
    seed: int = 0,
    delay: int = 0,
    *,
    checkpoints: Request = DEFAULT,
    metrics: Metrics | None = None,
    log: bool | str = False,
    progress: Callable[[int], object] | None = None,
) -> Result:
    """Play many independent runs, on all the cores, devices and hosts that JAX has.

    Run `i` is `rollout` with the key `fold_in(key(seed), i)`, whatever else is played.
    `catalogue.rebuild` gives that key and, under a prior, that run's environment.

    Args:
        agent: the learner.
        env: the arms, or a function that draws them from a key, afresh for each run.
        sizes: the batch sizes, any sequence of ints; or `schedules.adaptive(horizon)`.
        runs: how many runs to play.
        seed: a whole number from 0 to 2^64 - 1.
        delay: how many batches each batch's rewards are held back.
        checkpoints: where to record regret: a number of points, a list of pulls, or `"log"`,
            as in `rollout`.
        metrics: named functions of a run's `Trace`, or of that and its environment. Each gives
            a number or an array, which `result.metrics` holds for every run.
        log: as in `rollout`, for metrics that read `trace.log`. The logs are not kept.
        progress: called with the number of runs just finished.
    """
    simulation = Simulation(agent, env, sizes, runs, seed, delay, checkpoints, metrics, log)
    results.check_size(simulation.values(simulation.runs))
    return results.join(simulation.tiles(), simulation.runs, progress)
