"""BIMED pull by pull, once the arms that can be drawn as `first` no longer change.

Its two forms give the same pulls: all runs in step, or with many arms one run after another.
"""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jbandits._base.pytree import Module
from jbandits._numerics import streams
from jbandits._numerics.apportion import ordinal
from jbandits._numerics.lots import Pool, member
from jbandits._numerics.tournament import Tournament
from jbandits._xla import control, lanes, platforms
from jbandits._xla.sparse import Listing
from jbandits.agents.bimed.ladders import Batch, pick, ticket
from jbandits.core import walk

MANY_ARMS = 32


class _Lots(Module):
    runs_last: ClassVar[bool] = True
    rule: Batch
    first: Pool
    leaders: Pool

    def choose(self, key: Array, taken: Array) -> Array:
        for_first, for_leader = streams.unwrap(key)
        tickets = self.rule.tickets(taken)
        first, leader = self.first.pick(for_first, tickets), self.leaders.pick(for_leader, tickets)
        return self.rule.pull(taken, [first], [leader])


class _Desk(NamedTuple):
    """Where one run after another is played."""

    ratios: Tournament  # of tickets
    pools: list[Listing]  # the arms that can be drawn as `first`, and as `leader`

    def cleared(self) -> "_Desk":
        return _Desk(self.ratios, [pool._replace(length=0 * pool.length) for pool in self.pools])


def _run_by_run(taken: Array, rule: Batch, key: Array, first: Array, count: Array) -> Array:
    """A pull costs the logarithm of the arms. XLA makes one kernel of such loops of numbers."""
    shape, entries = taken.shape, (ordinal(rule.ratio(taken)), rule.tickets(taken))
    by_arm = lanes.jointly((entries, [first, rule.leaders], rule.ratios, rule.room, taken))
    (entries, masks, lines, room, taken), words, count = jax.tree.map(
        jnp.ravel, (by_arm, streams.unwrap(key), count)
    )

    def play(run: Array, carry: tuple[Array, _Desk]) -> tuple[Array, _Desk]:
        def place(arm: Array) -> Array:
            return lanes.unsigned(arm * len(count) + run)

        def enter(arm: Array, desk: _Desk) -> _Desk:
            entry, members = lanes.row((entries, masks), place(arm))
            pools = [pool.offered(arm, own) for pool, own in zip(desk.pools, members, strict=True)]
            return _Desk(desk.ratios.entered(arm, entry), pools)

        ratios, pools = control.fori_loop(0, shape[0], enter, carry[1].cleared())

        def pull(number: Array, progress: tuple[Array, Tournament]) -> tuple[Array, Tournament]:
            taken, ratios = progress
            lots = streams.words(streams.wrap(lanes.row(words, run)), number)
            first, leader = map(ratios.label, map(member, pools, lots))
            arm = pick(first, leader, ratios.winner)
            line, limit, before = lanes.row((lines, room, taken), place(arm))
            entry = ordinal(line.rung(before + 1)), ticket(arm, before + 1, limit)
            # With every read done first, XLA has no reason to copy the tables.
            arm, after, entry = lanes.jointly((arm, before + 1, entry))
            return lanes.with_row(taken, place(arm), after), ratios.changed(arm, entry)

        start = carry[0], ratios.played()
        taken, ratios = control.fori_loop(0, lanes.row(count, run), pull, start)
        return taken, _Desk(ratios, pools)

    desk = _Desk(Tournament.empty(shape[0]), [Listing.empty(shape[0])] * 2)
    return Listing.of(count > 0).fold(play, (taken, desk))[0].reshape(shape)


def single_pulls(
    taken: Array, rule: Batch, key: Array, first: Array, count: Array, most: int
) -> Array:
    """Follow the rule for `count` pulls, which are at `most` so many."""

    def in_step() -> Array:
        lots = _Lots(rule, *lanes.jointly([Pool.of(first), Pool.of(rule.leaders)]))
        return walk.pulls(lots, key, taken, count, most)[1]

    if len(taken) < MANY_ARMS:
        return in_step()
    return platforms.either(cpu=lambda: _run_by_run(taken, rule, key, first, count), other=in_step)
