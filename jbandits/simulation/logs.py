"""A run with every pull written down."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jbandits._base import checks
from jbandits._numerics import reductions, streams
from jbandits._xla import control, scatter
from jbandits.buffers import Chunk
from jbandits.core import steps
from jbandits.core.agent import Agent
from jbandits.core.rules import LargestDraw
from jbandits.core.state import State
from jbandits.envs.base import Environment
from jbandits.simulation import batch, loops
from jbandits.simulation.batch import Limits, Progress
from jbandits.simulation.matching import Schedule

if TYPE_CHECKING:
    import pandas as pd

MAX_VALUES = 10**8

_ORDER_STREAM = 2**32 - 2  # no batch has it


class Log(NamedTuple):
    """Every pull of one call of `rollout`: batch by batch, and in random order within a batch.

    The first three arrays are as long as the horizon. After an early stop they are padded, with
    arm -1, reward NaN and batch -1.

    Attributes:
        arms: the arm of each pull.
        rewards: its reward; NaN if that was still out when the run ended.
        batches: its batch, counted from 0.
        probabilities: for each batch, the chance that a pull of it goes to each arm, given all
            earlier batches. It is NaN for a batch with no pull, and if the agent's pulls are not
            independent draws. An adaptive schedule has as many rows as its horizon has pulls.
    """

    arms: Array
    rewards: Array
    batches: Array
    probabilities: Array

    def to_frame(self) -> "pd.DataFrame":
        """A row for each pull, with its `batch`, `arm`, `reward` and that arm's `probability`.

        The logs of runs under `vmap` share one frame, with a further column `run`.
        """
        import pandas as pd

        arms, rewards, batches, chances = map(np.asarray, self)
        runs = int(np.prod(arms.shape[:-1]))
        run, pull = np.nonzero(arms.reshape(runs, -1) >= 0)
        arm, reward, number = (x.reshape(runs, -1)[run, pull] for x in (arms, rewards, batches))
        chance = chances.reshape(runs, *chances.shape[-2:])[run, number, arm]
        columns = {"batch": number, "arm": arm, "reward": reward, "probability": chance}
        return pd.DataFrame(({"run": run} if arms.ndim > 1 else {}) | columns)


class Room(NamedTuple):
    """What a log holds, as it is known when compiling."""

    pulls: int
    batches: int
    probabilities: bool

    def values(self, num_arms: int) -> int:
        return 3 * self.pulls + 2 * self.batches * num_arms


def room_for(log: Any, schedule: Schedule, num_arms: int) -> Room | None:
    """The room that `rollout`'s argument `log` asks for."""
    if not isinstance(log, bool | np.bool_ | str) or log not in (False, True, "rewards"):
        raise ValueError(f"log must be True, False or 'rewards'; got {log!r:.60}")
    if not log:
        return None
    sizes = schedule.sizes
    if checks.traced(sizes):
        raise TypeError("the sizes fix the shape of the log, so they must be static under jit")
    pulls = int(schedule.marks[-1] if sizes is None else np.sum(sizes))
    room = Room(pulls, pulls if sizes is None else len(sizes), log != "rewards")
    if (values := room.values(num_arms)) > MAX_VALUES:
        raise ValueError(
            f"the log would need {values:,} numbers, and the limit is {MAX_VALUES:,}: "
            "play the run in parts, with state="
        )
    return room


def _chances(agent: Agent, key: Array, state: State, size: Array) -> Array | None:
    """Those of the very rule that the batch followed."""
    if batch.overrides(agent, "decide"):
        return None
    rule = steps.open_batch(agent, key, state, size)[0]
    chances = rule.probabilities()
    if chances is None or not isinstance(rule, LargestDraw) or rule.pulls is None:
        return chances
    # The arms that were never pulled first take one pull each, in turn.
    new = (rule.pulls == 0) & (True if rule.allowed is None else rule.allowed)
    forced = (new & (jnp.cumsum(new) <= size)).astype(float) / size.astype(float)
    drawn = size > new.sum()
    return forced + jnp.where(drawn, (1 - forced.sum()) * chances, 0)


def _write(carry: tuple[Array, Array], chunk: Chunk) -> tuple[Array, Array]:
    rewards, place = carry
    places = place + jnp.arange(len(chunk.rewards))
    # Rewards before place 0 are for the pulls of an earlier call.
    places = jnp.where(chunk.repeats & (places >= 0), places, len(rewards))
    return scatter.put(rewards, places, chunk.rewards), place + reductions.total(chunk.counts)


class _Tables(NamedTuple):
    points: loops.Checkpoints  # the run after 0, 1, 2, ... batches
    rewards: Array  # by batch, and then by arm
    chances: Array


def play(
    start: Progress,
    problem: tuple[Array, Agent, Environment],
    schedule: Schedule,
    limits: Limits,
    room: Room,
) -> tuple[loops.Played, Log]:
    """Play as `loops.at_own_pace` does. Keys follow the pulls, so a draw can be made again."""
    (key, agent, env), first = problem, reductions.total(start.state.pulls)

    def advance(carry: tuple[loops.Pace, _Tables]) -> tuple[loops.Pace, _Tables]:
        pace, (points, rewards, chances) = carry
        moved, offered = loops.step(pace, schedule, problem, limits)
        old, new = pace.progress, moved.progress
        time, counts = reductions.total(old.state.pulls), new.state.pulls - old.state.pulls
        agent_key, env_key = batch.keys(key, time, pace.number, offered)

        due = counts + old.pending.sum(axis=0) - new.pending.sum(axis=0)
        earned = time - old.pending.sum()
        delivery = env.at(earned), env_key, old.state, due, limits.delivered
        rewards, _ = batch.fold_rewards(_write, (rewards, earned - first), *delivery)

        size = reductions.total(counts)
        if room.probabilities and (own := _chances(agent, agent_key, old.state, size)) is not None:
            chances = loops.put_if(size > 0, chances, pace.number, own)
        points = loops.put_if(moved.number > pace.number, points, moved.number, moved.point)
        return moved, _Tables(points, rewards, chances)

    pace = loops.Pace.of(start)
    blank = _Tables(
        jax.tree.map(lambda x: lax.broadcast(x, (room.batches + 1,)), pace.point),
        jnp.full(room.pulls + 1, jnp.nan, float),  # indexing needs one entry
        jnp.full((room.batches + 1, agent.num_arms), jnp.nan, float),
    )
    end, (points, rewards, chances) = control.repeat_while(
        lambda carry: loops.busy(carry[0], schedule), advance, (pace, blank)
    )

    def after(numbers: Array) -> loops.Checkpoints:
        return jax.tree.map(lambda x: x[jnp.clip(numbers, 0, end.number)], points)

    pulls = after(jnp.arange(room.batches + 1)).pulls
    if limits.adaptive:
        times = reductions.total(pulls, axis=1) - first
        numbers = jnp.minimum(jnp.searchsorted(times, schedule.marks), end.number)
        played = loops.Played(end.progress, after(numbers), end.num_batches, after(numbers - 1))
    else:
        played = loops.Played(end.progress, after(schedule.marks), end.num_batches)
    return played, Log(*_rows(key, first, pulls, rewards[:-1]), chances[:-1])


def _rows(key: Array, first: Array, pulls: Array, rewards: Array) -> tuple[Array, Array, Array]:
    """Each pull's arm, reward and batch, shuffled within its batch."""
    ends = jnp.cumsum(jnp.diff(pulls, axis=0, prepend=pulls[:1]).ravel())
    rows, width = jnp.arange(len(rewards)), pulls.shape[1]
    numbers, arms = jnp.divmod(jnp.searchsorted(ends, rows, "right").astype(int), width)
    lots = streams.words(key, first + rows, jnp.uint32(_ORDER_STREAM))
    numbers, _, _, arms, rewards = lax.sort((numbers, *lots, arms, rewards), num_keys=3)
    made = rows < ends[-1]
    return jnp.where(made, arms, -1), rewards, jnp.where(made, numbers - 1, -1)
