"""Where tiles of runs are played: on every core, device and host."""

import collections
import contextlib
import functools
import gc
import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from jbandits._base import checks
from jbandits._xla import platforms

KEPT_PROGRAMS = 32
"""Each holds up to a thousand memory mappings, and Linux ends a process that has 65,530."""

_MODEST_MEMORY = 2**33

# With one of these on, JAX works in Python, under settings that are local to the thread.
_DEBUGGING = ("jax_disable_jit", "jax_debug_nans", "jax_debug_infs")


class Workers(NamedTuple):
    platform: str
    mesh: Mesh | None
    threads: int
    memory: int | None  # the bytes that JAX may use on each accelerator

    @classmethod
    def here(cls) -> "Workers":
        """All of JAX's devices, or the caller's `jax.default_device`."""
        chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
        devices = [chosen] if isinstance(chosen, jax.Device) else jax.devices(chosen)
        platform = devices[0].platform
        memory = None if platform == "cpu" else _memory(devices)
        if len(devices) > 1:
            mesh = jax.make_mesh((len(devices),), ("runs",), (AxisType.Auto,), devices=devices)
            return cls(platform, mesh, 1, memory)
        # One CPU device spreads little over its cores, so threads feed it a tile each.
        threaded = platform == "cpu" and not any(getattr(jax.config, name) for name in _DEBUGGING)
        return cls(platform, None, platforms.CORES if threaded else 1, memory)

    @property
    def devices(self) -> int:
        return 1 if self.mesh is None else self.mesh.size

    def map(
        self,
        function: Callable[..., Any],
        split: tuple[bool, ...],
        calls: Iterable[tuple[Any, ...]],
    ) -> Iterator[Any]:
        """`function` of each of `calls`, in order, as NumPy arrays.

        The arguments that are `split`, and the results, have the runs on their first axis.
        All that reads a setting of JAX's happens in the caller's thread; others only run code.
        """
        options = tuple(platforms.compiler_options(self.platform).items())
        first = next(calls := iter(calls), None)
        if first is None:
            return
        leaves, structure = jax.tree.flatten(first)
        signature = structure, tuple(map(jax.typeof, leaves))
        program = _program(function, self.mesh, split, options, signature)
        calls = itertools.chain([first], calls)
        if self.threads == 1:
            for args in calls:
                with self._building():
                    out = program(*self._placed(args, split))
                    if jax.process_count() > 1:
                        out = multihost_utils.process_allgather(out, tiled=True)
                yield jax.device_get(out)
            return

        with self._building():
            compiled, x64 = _compiled(program, first), checks.real_dtype().itemsize == 8
        pool = ThreadPoolExecutor(self.threads)
        waiting: collections.deque[Future[Any]] = collections.deque()
        try:
            for args in calls:
                waiting.append(pool.submit(_call, compiled, args, x64))
                if len(waiting) > 2 * self.threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @contextlib.contextmanager
    def _building(self) -> Iterator[None]:
        # Tracing makes objects by the million, and looking for cycles in them adds a quarter.
        collecting = gc.isenabled()
        gc.disable()
        try:
            with jax.set_mesh(None), platforms.target(self.platform):
                yield
        finally:
            if collecting:
                gc.enable()

    def _placed(self, args: tuple[Any, ...], split: tuple[bool, ...]) -> Any:
        if self.mesh is None:
            return jax.device_put(args)
        shardings = tuple(NamedSharding(self.mesh, spec) for spec in _specs(split))
        return jax.device_put(args, shardings)


def _memory(devices: Sequence[Any]) -> int:
    """Hosts must agree on the size of a tile, and cannot ask each other's devices."""
    own = devices[0].memory_stats() if jax.process_count() == 1 else None
    return (own or {}).get("bytes_limit", _MODEST_MEMORY)


_code_of_trace = weakref.WeakKeyDictionary[Any, jax.stages.Compiled]()


def _compiled(program: Any, args: tuple[Any, ...]) -> jax.stages.Compiled:
    """`compile` wraps cached code afresh, and each wrapper's first calls take milliseconds."""
    traced = program.trace(*args)
    if traced.jaxpr not in _code_of_trace:
        _code_of_trace[traced.jaxpr] = traced.lower().compile()
    return _code_of_trace[traced.jaxpr]


def _call(compiled: Callable[..., Any], args: tuple[Any, ...], x64: bool) -> Any:
    with jax.enable_x64(x64), jax.transfer_guard("allow"):
        return jax.device_get(compiled(*args))


def _specs(split: tuple[bool, ...]) -> tuple[PartitionSpec, ...]:
    return tuple(PartitionSpec("runs") if own else PartitionSpec() for own in split)


@functools.lru_cache(KEPT_PROGRAMS)
def _program(
    function: Callable[..., Any],
    mesh: Mesh | None,
    split: tuple[bool, ...],
    options: Any,
    signature: Any,
) -> Any:
    """A new function for each `signature`: JAX frees compiled code only with its function."""
    function = functools.wraps(function)(functools.partial(function))
    if mesh is not None:
        runs = PartitionSpec("runs")
        function = jax.shard_map(
            function, mesh=mesh, in_specs=_specs(split), out_specs=runs, check_vma=False
        )
    return jax.jit(function, compiler_options=dict(options) or None)
