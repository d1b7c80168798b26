"""The least of many entries, kept up to date in logarithmic time as they change one by one."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jbandits._xla import control, lanes

Entry = tuple[Array, Array]  # a whole number by which it ranks, and a label


class Tournament(NamedTuple):
    """A binary tree whose second half holds the entries. Node `n` has the winner of nodes `2n`
    and `2n + 1`: the lesser, or on a tie the first."""

    ranks: Array
    labels: Array

    @classmethod
    def empty(cls, length: int) -> "Tournament":
        nodes = 2 << (length - 1).bit_length()
        return cls(jnp.full(nodes, np.iinfo(jnp.result_type(int)).max, int), jnp.zeros(nodes, int))

    @property
    def winner(self) -> Array:
        return self.labels[1]

    def label(self, place: Array) -> Array:
        return self._node(self._leaves + place)[1]

    def entered(self, place: Array, entry: Entry) -> "Tournament":
        """With an entry in its place. The matches are yet to be `played`."""
        return self._with_node(self._leaves + place, entry)

    def played(self) -> "Tournament":
        return control.fori_loop(1, self._leaves, lambda n, x: x._match(self._leaves - n), self)

    def changed(self, place: Array, entry: Entry) -> "Tournament":
        """With another entry in this place, and its matches played again."""
        leaf, rounds = self._leaves + place, self._leaves.bit_length()
        entered = self.entered(place, entry)
        return control.fori_loop(1, rounds, lambda n, x: x._match(leaf >> n), entered)

    @property
    def _leaves(self) -> int:
        return len(self.ranks) // 2

    def _node(self, number: Array) -> Entry:
        return lanes.row((self.ranks, self.labels), lanes.unsigned(number))

    def _with_node(self, number: Array, entry: Entry) -> "Tournament":
        return Tournament(*lanes.with_row((self.ranks, self.labels), lanes.unsigned(number), entry))

    def _match(self, node: Array) -> "Tournament":
        first, second = self._node(2 * node), self._node(2 * node + 1)
        winner = jax.tree.map(functools.partial(jnp.where, second[0] < first[0]), second, first)
        return self._with_node(node, lanes.jointly(winner))
