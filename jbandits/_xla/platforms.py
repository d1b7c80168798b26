"""A form of the code for each kind of device, and what only our own programs may use.

`JBANDITS_PORTABLE=1` turns the latter off.
"""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

target = jax.make_user_context(None)
"""The platform of a program that we build whole. Naming it spares tracing the other's form."""

_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_parallel_codegen_split_count": CORES,
    # Every core has a tile of its own, so splitting one operation over cores only costs.
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


def either(*args: Any, cpu: Callable[..., T], other: Callable[..., T]) -> T:
    """Call the form for the platform that the program is lowered for."""
    if target.value is None:
        return lax.platform_dependent(*args, cpu=cpu, default=other)
    return (cpu if target.value == "cpu" else other)(*args)


def number(*, cpu: Callable[[], Any], other: int) -> Any:
    """`either` for a whole number, which stays a Python one if the platform is known."""
    if target.value is not None:
        return cpu() if target.value == "cpu" else other
    on_cpu = jnp.asarray(cpu(), int)
    return lax.platform_dependent(cpu=lambda: on_cpu, default=lambda: on_cpu * 0 + other)


def _portable() -> bool:
    return os.environ.get("JBANDITS_PORTABLE", "0") not in ("", "0")


def in_this_thread(x: Array) -> Array:
    """`x`, in a small program that we build whole, and whose caller waits for it.

    JAX wakes another thread, which takes longer than the work, unless a program can call the host.
    """
    if _portable() or jax.default_backend() != "cpu":
        return x

    def call_host(x: Array) -> Array:
        return jax.pure_callback(lambda x: x, jax.typeof(x), x)

    return lax.cond(lax.optimization_barrier(False), call_host, lambda x: x, x)


def compiler_options(platform: str) -> dict[str, Any]:
    """XLA's own options, for a program that we build whole."""
    if platform != "cpu" or _portable():
        return {}
    options = tuple(_CPU_OPTIONS.items())
    return dict(options if _accepted(*options) else filter(_accepted, options))


@functools.cache
def _accepted(*options: tuple[str, Any]) -> bool:
    """XLA does not promise to keep an option, so they are tried on an empty program."""
    try:
        jax.jit(lambda: (), compiler_options=dict(options)).lower().compile()
    except (jax.errors.JaxRuntimeError, TypeError, ValueError):
        return False
    return True
