"""Several devices and several processes, against one device."""

import jax
import pytest

import neuroevo_jax as ne
from support import assert_same_run, on_two_processes, python, small_regression

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="compares CPU bits"),
]

WORK = """
import jax, neuroevo_jax as ne
from support import small_regression

rows, folder = small_regression(), sys.argv[1]
study = ne.sweep(ne.GASP(population_size=31), rows, 8, 7, checkpoint=f"{folder}/sweep.npz")
assert study.table.status.tolist() == ["finished"] * 7
for generations in (3, 6):
    ne.run(
        ne.GASP(population_size=170), rows, generations,
        devices=jax.devices(), checkpoint=f"{folder}/run.npz",
    )
"""
FOUR_DEVICES = f"""
import sys
from neuroevo_jax.loop import run_batch

used, init = set(), run_batch.RunBatch.__init__
def spy(self, experiment, lineup, runs, devices, state):
    used.add(tuple(device.id for device in devices))
    init(self, experiment, lineup, runs, devices, state)
run_batch.RunBatch.__init__ = spy
{WORK}
assert (0, 1, 2, 3) in used and len(used) > 2, used
neat = ne.NEAT(population_size=700)
ne.run(neat, ne.problems.RapidOptimum(), 4, devices=3).save(f"{{folder}}/neat.npz")
"""
TWO_PROCESSES = f"""
import sys, jax
address, rank = sys.argv[2], int(sys.argv[3])
jax.distributed.initialize(
    address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
from neuroevo_jax.runtime import devices
from neuroevo_jax.storage import archive

# Pieces so small that every exchange takes several, as one of over 4 GiB would.
devices._PIECE_BYTES, exchanged, written = 2**12, [], []
exchange, save = devices.DeviceGroup.exchange, archive.save
devices.DeviceGroup.exchange = lambda group, what: exchanged.append(what) or exchange(group, what)
archive.save = lambda value, path: written.append((path.name, value)) or save(value, path)
{WORK}
pairs = [value for value in exchanged if isinstance(value, tuple) and len(value) == 2]
news = [each for own, _ in pairs for each in own]
assert news and all(stack.example.continuation is None for _, stack in news)
seeds = {{seed for name, value in written if name[0].isdigit() for seed in value[0].seeds}}
assert seeds == set(range(rank, 7, 2))
assert ("sweep.npz" in dict(written)) == ("run.npz" in dict(written)) == (rank == 0)
"""


def assert_like_one_device(folder):
    rows = small_regression()
    for seed, result in enumerate(ne.load(folder / "sweep.npz")["GASP"]):
        assert_same_run(result, ne.run(ne.GASP(population_size=31), rows, 8, seed))
    assert_same_run(ne.load(folder / "run.npz"), ne.run(ne.GASP(population_size=170), rows, 6))


@pytest.mark.optimised
def test_four_devices(tmp_path):
    python(FOUR_DEVICES, tmp_path, JAX_NUM_CPU_DEVICES="4")
    assert_like_one_device(tmp_path)
    alone = ne.run(ne.NEAT(population_size=700), ne.problems.RapidOptimum(), 4)
    assert_same_run(ne.load(tmp_path / "neat.npz"), alone)


def test_two_processes(tmp_path):
    on_two_processes(TWO_PROCESSES, tmp_path)
    assert_like_one_device(tmp_path)
