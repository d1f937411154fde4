import os
import signal
import tempfile

import jax
import matplotlib
import pytest

import neuroevo_jax as ne
from neuroevo_jax.kernels.choice import cpu_build, forced_form, runner
from support import NO_EMULATOR, data_file, has_emulator

matplotlib.use("Agg")
# The tests' subprocesses share the card with this one.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_configure(config):
    """Compiling is most of the suite's time, so workers and subprocesses share what is compiled."""
    if "NEUROEVO_JAX_CACHE" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["NEUROEVO_JAX_CACHE"] = cache.name


@pytest.fixture(params=["gpu", "emulator"])
def other_form(request):
    """One to compare with the CPU's kernels, by `support.in_form`."""
    if cpu_build() is None or (request.param == "emulator" and not has_emulator()):
        pytest.skip("needs the kernels: run python neuroevo_jax/kernels/build.py")
    return request.param


@pytest.fixture
def emulator():
    """Run the test on the CUDA kernels, on a CPU."""
    if not has_emulator():
        pytest.skip(NO_EMULATOR)
    with forced_form("emulator"), jax.default_device(jax.devices("cpu")[0]):
        yield


def _in(form):
    if form != "gpu" and jax.default_backend() != "cpu":
        pytest.skip("needs a CPU")
    if form == "emulator" and not has_emulator():
        pytest.skip(NO_EMULATOR)
    with forced_form(form):
        yield form


@pytest.fixture(params=["cpu", "gpu", "emulator"])
def form(request):
    """Run the test in each form. Without a card, "gpu" has the plain definitions."""
    yield from _in(request.param)


@pytest.fixture(params=["cpu", "card"])
def kernels(request):
    """Run the test on the CPU's kernels, and on the CUDA kernels of a card or the emulator."""
    on_card = "emulator" if jax.default_backend() == "cpu" else "gpu"
    for form in _in("cpu" if request.param == "cpu" else on_card):
        if runner("step") is None:
            pytest.skip("needs our kernels")
        yield form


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
