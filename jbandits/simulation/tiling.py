"""How many runs to play at once."""

from typing import Any

import jax
import numpy as np

from jbandits._xla import lanes
from jbandits.buffers.chunks import Layout
from jbandits.core import steps
from jbandits.core.agent import Agent
from jbandits.envs.base import Environment
from jbandits.simulation.matching import tallied, tallied_support

_CACHE_BYTES = 2**24
_HOST_BYTES = 2**30
_DEVICE_SHARE = 8  # of an accelerator's memory, one part in so many
_CHUNK_BYTES = 2**14  # a run's temporaries for one of an accelerator's wide chunks
_CPU_TILES = (32, 1040)  # the least and most that the cache may limit a tile to
_CHUNKED_TILE = 208  # the most whose wide chunks of rewards stay in the cache

# There are few sizes, so that compiled code is reused.
_BASES = (256, 288, 320, 352, 384, 448)
_SIZES = np.array(
    [1, 2, 4, 8, *range(16, 256, 16)]
    + [lanes.vector_length(base << power) for power in range(12) for base in _BASES]
)
_FEW_RUNS = 2  # for each worker; so few take less time one after another
_FEWEST = 16
_LAUNCH_COST = 32  # of a tile's kernels, in runs


@jax.jit
def _state(agent: Agent, env: Environment) -> Any:
    return steps.init(agent, tallied_support(env))


def _working_bytes(agent: Agent, env: Environment) -> int:
    """A batch's temporaries are about the size of its state, and some 32 numbers an arm."""
    leaves = jax.tree.leaves(_state.eval_shape(agent, env))
    return 2 * sum(x.size * x.dtype.itemsize for x in leaves) + 128 * agent.num_arms


def tile_size(
    agent: Agent,
    env: Environment,
    layout: Layout,
    rows: int,
    runs: int,
    workers: int,
    memory: int | None,
) -> int:
    """The size of each worker's tiles, if every run also keeps so many `rows` of pull counts.

    `memory` is that of each accelerator, and None on a CPU.
    """
    working = _working_bytes(agent, env)
    each = working + 8 * rows * agent.num_arms
    if memory is None:
        cached = int(np.clip(_CACHE_BYTES // working, *_CPU_TILES))
        if not (tallied(env) or layout.single):
            cached = min(cached, _CHUNKED_TILE)
        room = min(_HOST_BYTES // each // workers, cached)
    else:
        room = memory // _DEVICE_SHARE // (each + _CHUNK_BYTES)
    if runs <= workers * _FEW_RUNS:
        return 1
    sizes = _SIZES[max(room, 1) >= _SIZES]
    sizes = sizes[sizes >= min(_FEWEST, int(sizes[-1]))]
    costs = -(-runs // (workers * sizes)) * (sizes + _LAUNCH_COST)
    return int(sizes[costs.argmin()])
