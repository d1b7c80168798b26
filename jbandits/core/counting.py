"""A batch as counts, by the cheapest way that its rule and size allow."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jbandits._base import checks
from jbandits._numerics import streams
from jbandits._xla import control, lanes, sparse
from jbandits.buffers.chunks import Layout
from jbandits.core import walk
from jbandits.core.rules import Fixed, Rule
from jbandits.core.rules.base import SHORT_WALK, WALKED

_STEPS = (1, SHORT_WALK + 1, WALKED + 1)  # just past the sizes at which a rule stops walking


class SizeRange(NamedTuple):
    """What is known of batch sizes when compiling. It prunes code, and changes no result."""

    least: int  # of those that are not 0
    most: int | None  # None past WALKED
    layout: Layout = Layout()

    @classmethod
    def of(cls, sizes: Any, chunked: bool = False) -> "SizeRange":
        """Unless rewards are `chunked`, all sizes past `WALKED` share one program."""
        if checks.traced(sizes):
            return ANY_SIZE
        least, most = np.min(sizes, where=sizes > 0, initial=_STEPS[-1]), np.max(sizes, initial=1)
        step = max(step for step in _STEPS if step <= min(least, most))
        if most <= WALKED:
            return cls(step, int(most), Layout(int(most), single=True))
        return cls(step, None, Layout.of(sizes) if chunked else Layout())

    @classmethod
    def around(cls, size: Any) -> "SizeRange":
        """A range that most other sizes share, and with it the compiled code."""
        least, most, _ = cls.of(size)
        return cls(least, most and min(step - 1 for step in _STEPS if step > most))


ANY_SIZE = SizeRange(1, None)


def _chosen(
    like: Array, rule: Rule, words: streams.Words, size: Array, *, sizes: SizeRange
) -> Array:
    key, rule = streams.wrap(words), rule.prepared(sizes.most)
    none, large = jnp.zeros_like(like), size > rule.walked

    def walked() -> Array:
        most = min(sizes.most or rule.walked, rule.walked)
        return walk.pulls(rule, key, none, jnp.where(large, 0, size), most)[1]

    def shared() -> Array:
        return rule.share(key, none, jnp.where(large, size, 0))

    if sizes.least > rule.walked:
        return shared()
    if (sizes.most or np.inf) <= rule.walked:
        return walked()
    return jnp.where(large, control.cond(control.highest(large), shared, lambda: none), walked())


_chosen_where_needed = sparse.where_needed(_chosen)
_foregone = lanes.runs_last(lambda rule, size: rule.foregone(size))


def counts_of(rule: Rule, key: Array, like: Array, size: Array, sizes: SizeRange) -> Array:
    """Each arm's pulls in a batch of `size`, in an array `like` this one."""
    if type(rule) is Fixed:
        return rule.share(key, like, size)
    rule = rule.gatherable()
    if not rule.runs_last or (shortcut := _foregone(rule, size)) is None:
        return _chosen(like, rule, streams.unwrap(key), size, sizes=sizes)
    plain, counts = shortcut
    needed = ~plain & (size > 0)
    return _chosen_where_needed(needed, counts, rule, streams.unwrap(key), size, sizes=sizes)
