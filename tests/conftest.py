import gc
import os
import tempfile
from pathlib import Path

import jax
import pytest

# Most of the suite's time goes into compiling, so workers and subprocesses share their code.
CACHE = Path(os.environ.setdefault("JBANDITS_CACHE", tempfile.mkdtemp(prefix="jbandits-tests-")))
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(CACHE / "compiled"))
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
# Tracing makes objects by the million, and would be searched for cycles after every few hundred.
gc.set_threshold(200_000)


def pytest_itemcollected(item):
    if item.get_closest_marker("exhaustive"):
        item.add_marker("slow")


def release_compiled_code():
    """Each kernel holds memory mappings, and Linux allows a process only 65,530 of them."""
    jax.clear_caches()
    gc.collect()


@pytest.fixture(autouse=True, scope="module")
def release_after_each_module():
    yield
    release_compiled_code()


@pytest.fixture(autouse=True)
def release_when_crowded(request):
    yield
    maps = Path("/proc/self/maps")
    looked = request.node.get_closest_marker("slow") and maps.exists()
    if looked and maps.read_bytes().count(b"\n") > 35_000:
        release_compiled_code()


@pytest.fixture
def trial_data():
    """The folder of real trial data, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the trial data is not beside this checkout")
    return folder
