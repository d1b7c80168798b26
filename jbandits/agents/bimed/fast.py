"""The fast forms of BIMED's rule. Tests hold each equal to `rule.BIMEDRule`."""

from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from jbandits._numerics import compensated, streams
from jbandits._numerics.lots import Pool
from jbandits._numerics.reductions import least, positions, total
from jbandits._xla import lanes
from jbandits.agents.bimed import counts
from jbandits.agents.bimed.ladders import Batch, growth, offsets, rooms
from jbandits.agents.bimed.rule import BIMEDRule
from jbandits.core.rules import Rule

_MARGIN = 1e-3  # far more than rounding can move an index


class Opening(Rule):
    """The rule as a batch opens, in few arrays. Only a contested batch is `prepared` further."""

    runs_last: ClassVar[bool] = True
    s: Array  # -1 for a masked arm
    k: Array  # -1 for a leader
    size: Array

    @classmethod
    def of(cls, rule: BIMEDRule) -> "Opening":
        k = jnp.where(rule.leaders, -1, jnp.where(rule.available, rule.k, jnp.inf))
        return cls(jnp.where(rule.available, rule.s, -1), k, rule.size)

    def choose(self, key: Array, taken: Array) -> Array:
        return self.prepared().choose(key, taken)

    def foregone(self, size: Array) -> tuple[Array, Array]:
        """Most batches go to the one leader: every other index is well above its flat one."""
        leaders, s = self.k < 0, jnp.maximum(self.s, 1).astype(float)
        x = 1 + growth(self.s, self.size)
        gained = jnp.where(leaders, _MARGIN, jnp.where(self.s == 0, 0, s * self.k))
        index = lanes.computed_once(gained + x * compensated.finite_log(s))
        plain = total(leaders | (index <= least(jnp.where(leaders, index, jnp.inf)))) == 1
        return plain, jnp.where(leaders, size, 0)

    def prepared(self, most: int | None = None) -> "FastRule":
        return _prepared(self, most=most)


class FastRule(Rule):
    runs_last: ClassVar[bool] = True
    walked: ClassVar[int] = 0
    batch: Batch
    leaders: Pool
    most: int | None = eqx.field(static=True)

    def choose(self, key: Array, taken: Array) -> Array:
        lots, tickets = streams.stir(key, positions(taken)), self.batch.tickets(taken)
        leader = self.leaders.pick(streams.unwrap(key)[1], tickets)
        return self.batch.pull(taken, [self.batch.index(taken), lots, tickets], [leader])

    def share(self, key: Array, none_taken: Array, size: Array) -> Array:
        return counts.share(self.batch, key, size, most=self.most)


@lanes.runs_last
def _prepared(rule: Opening, *, most: int | None) -> FastRule:
    start, kinf, leaders = abs(rule.s), lanes.at_least(rule.k, 0), rule.k < 0
    excess = growth(rule.s, rule.size)
    offset, room = offsets(start, kinf == 0, excess), jnp.where(rule.s < 0, 0, rooms(start, excess))
    step = compensated.reciprocal(jnp.maximum(start, 1))
    batch = lanes.jointly(Batch(start, kinf, offset, room, leaders, step, 1 / kinf))
    return FastRule(batch, lanes.computed_once(Pool.of(leaders)), most)


@lanes.runs_last
def barring_kinf(pulls: Array, behind: Array, size: Array) -> Array:
    """An arm whose index starts above a flat one is never `first`."""
    return -offsets(pulls, ~behind, growth(pulls, size)) / jnp.maximum(pulls, 1).astype(float)
