"""Problems and agents from the text of the command line."""

import inspect
import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jbandits import envs, schedules
from jbandits._base import checks, settings
from jbandits.agents import names
from jbandits.core.agent import Agent
from jbandits.simulation.matching import tallied_support
from jbandits.workbench import catalogue, identification

if TYPE_CHECKING:
    from jbandits.tables import Log

HORIZON = 10_000

_NEED_NO_BOUND = ("recommended", "uniform", "oracle")

FAMILIES = {
    re.sub("(?<=.)(?=[A-Z])", "-", name).lower(): getattr(envs, name)
    for name in envs.__all__
    if name not in ("Changing", "Empirical", "Environment", "Piecewise")
}


class Problem(NamedTuple):
    """An environment and a schedule, with the range of rewards that agents are told."""

    env: envs.Environment
    sizes: Any
    lower: float | None
    bound: float | None


def _numbers(text: str, name: str) -> Any:
    """One number, a list such as `1,2`, or rows such as `1,2/3,4`."""
    if "/" in text:
        return [np.atleast_1d(_numbers(row, name)) for row in text.split("/")]
    try:
        values = [float(item) for item in text.split(",")]
    except ValueError:
        raise ValueError(f"{name} must be numbers separated by commas; got {text!r}") from None
    return values if len(values) > 1 else values[0]


def _family_member(text: str, means: str | None, sigma: float | None) -> envs.Environment:
    """An environment such as `beta:a=1,2:b=2`, whose parameters are those of its class."""
    name = settings.name_of(text)
    family = FAMILIES[name]
    known = dict(list(inspect.signature(family.__init__).parameters.items())[1:])
    if means is not None:
        if not known.keys() & {"means", "locs"}:
            raise ValueError(f"{name} takes {' and '.join(known)} after colons, not --means")
        text += f":{'means' if 'means' in known else 'locs'}={means}"
    if sigma is not None:
        text += f":sigma={sigma}"
    given = {key: _numbers(value, key) for key, value in settings.parse(text, known).items()}
    for key, parameter in known.items():
        if key not in given and parameter.default is parameter.empty:
            flag = {"means": "--means", "locs": "--means", "sigma": "--sigma"}.get(key)
            raise ValueError(f"{name} needs {flag or f'{key}, as in {name}:{key}=...'}")
    # The first list among the parameters has a value for each arm, even if there is one arm.
    per_arm = next(key for key in known if key != "trials")
    return family(**given | {per_arm: np.atleast_1d(given[per_arm])})


def _sizes(schedule: str, horizon: int | None, num_arms: int) -> Any:
    if horizon is None and re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)+", schedule):
        horizon = sum(map(int, schedule.split(",")))
    return schedules.named(schedule, HORIZON if horizon is None else horizon, num_arms)


def simulated(
    text: str,
    means: str | None,
    sigma: float | None,
    schedule: str | None,
    horizon: int | None,
    lower: float | None,
    bound: float | None,
) -> Problem:
    """A member of a family, or a problem of the catalogue. The range defaults to its own."""
    name = settings.name_of(text)
    if checks.one_of(name, [*FAMILIES, *catalogue.NAMES], "environment") in FAMILIES:
        env, schedule = _family_member(text, means, sigma), schedule or "constant"
    elif means is not None or ":" in text:
        raise ValueError(f"{name} has its own means, and takes no parameter but --sigma")
    else:
        env, sizes = catalogue.problem(name, HORIZON if horizon is None else horizon, sigma)
    if schedule:
        sizes = _sizes(schedule, horizon, env.num_arms)
    low, high = (float(end) if np.isfinite(end) else None for end in env.bounds)
    return Problem(env, sizes, low if lower is None else lower, high if bound is None else bound)


def resampled(
    log: "Log",
    agents: Sequence[str],
    schedule: str | None,
    horizon: int | None,
    lower: float | None,
    bound: float | None,
) -> Problem:
    """The problem of drawing from a log's rewards, for these agents; pending rows are left out."""
    observed = ~np.isnan(log.rewards)
    arms, rewards = log.arms[observed], log.rewards[observed]
    if len(rewards) == 0:
        raise ValueError("the data holds no reward to draw from")
    counts = np.bincount(arms, minlength=len(log.names))
    if not counts.all():
        raise ValueError(f"the arm {log.names[counts.argmin()]!r} has no reward to draw from")
    # The data's own maximum would tell the agents more than a real experiment knows.
    if bound is None and rewards.max() <= 1:
        bound = 1.0
    if bound is None and any(_name(text) not in _NEED_NO_BOUND for text in agents):
        raise ValueError(
            f"the rewards reach {rewards.max():g}: give --bound, the highest that is possible, "
            "or --agents recommended,uniform, which need none"
        )
    env = envs.Empirical(np.split(rewards[arms.argsort(kind="stable")], counts.cumsum()[:-1]))
    sizes = _sizes(schedule or "constant", horizon, env.num_arms)
    lower = 0.0 if lower is None and rewards.min() >= 0 else lower
    return Problem(env, sizes, lower, bound)


def with_time_to_stop(problem: Problem, delta: float) -> Problem:
    """The problem on an adaptive schedule that is long enough for nearly every run to stop."""
    # A stopping threshold lies some tens above log(1 / delta), and a run's luck adds to it.
    needed = identification.hardness(problem.env) * (60 - 3 * math.log(delta))
    if not needed > schedules.horizon_of(problem.sizes):
        return problem
    # Rewards that are drawn as counts cost nothing by the pull.
    most = 7 if tallied_support(problem.env) is None else 9
    return problem._replace(
        sizes=schedules.adaptive(10 ** math.ceil(min(math.log10(needed), most)))
    )


def _name(text: str) -> str:
    return settings.name_of(text.partition("@")[0])


def default_agents(goal: str, delta: float | None, bounded: bool) -> list[str]:
    if delta is not None:
        return ["recommended"]
    return ["bimed"] * (bounded and goal == "reward") + ["uniform", "recommended"]


def _scale(agent: Agent, problem: Problem) -> dict[str, float]:
    """Where no bound gives an agent the arms' scale, it gets their largest standard deviation."""
    if not (sigma := np.max(getattr(problem.env, "deviations", 0))) > 0:
        return {}
    if hasattr(agent, "sigma") and getattr(agent, "family", "gaussian") == "gaussian":
        return {"sigma": float(sigma)}
    return {"range": float(sigma)} if hasattr(agent, "range") and problem.bound is None else {}


def _agent(text: str, problem: Problem, goal: str, delta: float | None) -> Agent:
    """The command's goal and delta go to the agents that take them and have none of their own."""

    def build(**more: Any) -> Agent:
        own = {part.partition("=")[0].strip().lower() for part in text.split(":")[1:]}
        added = (f":{key}={x}" for key, x in more.items() if key not in own and x is not None)
        env, sizes, lower, bound = problem
        facts = {"bound": bound, "lower": lower, "sizes": sizes, "means": env.means}
        return names.build(text + "".join(added), env.num_arms, **facts)

    if _name(text) == "recommended":
        return build() if goal == "reward" else build(goal=goal, delta=delta)
    agent = build()
    confident = not np.isnan(identification.delta_of(agent))
    return build(delta=delta if confident else None, **_scale(agent, problem))


def agents(
    texts: Sequence[str], problem: Problem, goal: str = "reward", delta: float | None = None
) -> dict[str, tuple[Agent, Any]]:
    """The agents and their schedules, labelled as they were written: `ucb`, or `base@minimax:4`."""
    built: dict[str, tuple[Agent, Any]] = {}
    for text in texts:
        if text in built:
            raise ValueError(f"the agent {text!r} is given twice")
        name, at, schedule = text.partition("@")
        horizon, num_arms = schedules.horizon_of(problem.sizes), problem.env.num_arms
        sizes = schedules.named(schedule, horizon, num_arms) if at else problem.sizes
        built[text] = _agent(name, problem._replace(sizes=sizes), goal, delta), sizes
    if delta is not None and not any(identification.delta_of(own) > 0 for own, _ in built.values()):
        raise ValueError("none of these agents takes --delta: try recommended or trackandstop")
    return built
