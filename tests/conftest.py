import os
import signal
import tempfile

import jax
import matplotlib
import pytest

import neuroevo_jax as ne
from neuroevo_jax.core.platform import forced_form
from support import data_file

matplotlib.use("Agg")
# The tests' subprocesses share the card with this one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_configure(config):
    """Compiling is most of the suite's time, so workers and subprocesses share what is compiled."""
    if "NEUROEVO_JAX_CACHE" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["NEUROEVO_JAX_CACHE"] = cache.name


@pytest.fixture(params=["cpu", "gpu"])
def form(request):
    """Run the test with each form of the kernels, whatever the device."""
    if request.param == "cpu" and jax.default_backend() != "cpu":
        pytest.skip("the native kernels need a CPU")
    with forced_form(request.param):
        yield request.param


@pytest.fixture(scope="session")
def building():
    data_file("building1.dt")
    return ne.datasets.building()


@pytest.fixture(scope="session")
def simulated():
    return ne.datasets.simulated_building()


@pytest.fixture
def ctrl_c():
    """Ctrl-C as a terminal has it. A job in the background starts with it ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
