"""The limits that Docker and SLURM set, on control groups laid out in a folder."""

import jax
import pytest

import neuroevo_jax as ne
from neuroevo_jax.runtime import limits
from support import small_regression

GB = 10**9
LAYOUTS = {
    "version 2, with the limits on the job": {
        "self/cgroup": "0::/slurm/job_7/step_0\n",
        "groups/slurm/job_7/memory.max": f"{2 * GB}\n",
        "groups/slurm/job_7/cpu.max": "100000 100000\n",
        "groups/slurm/job_7/step_0/memory.max": "max\n",
        "groups/slurm/job_7/step_0/cpu.max": "max 100000\n",
    },
    "version 2, in a container": {
        "self/cgroup": "0::/\n",
        "groups/memory.max": f"{2 * GB}\n",
        "groups/cpu.max": "50000 100000\n",
    },
    "version 1, in a container that sees the host's names": {
        "self/cgroup": "4:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab\n1:name=systemd:/\n",
        "groups/memory/memory.limit_in_bytes": f"{2 * GB}\n",
        "groups/cpu/cpu.cfs_quota_us": "100000\n",
        "groups/cpu/cpu.cfs_period_us": "100000\n",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_control_groups_limit_memory_and_cores(layout, tmp_path, monkeypatch):
    for name, text in LAYOUTS[layout].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_OWN_FOLDER", tmp_path / "self")
    monkeypatch.setattr(limits, "_GROUPS", tmp_path / "groups")
    assert (limits.host_bytes(), limits.num_cores()) == (2 * GB, 1)
    with pytest.raises(ValueError, match=r"needs about [\d.]+ GB .* has 2.0 GB"):
        ne.run(ne.GASP(population_size=3_000_000), small_regression(), devices=jax.devices("cpu"))
