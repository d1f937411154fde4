"""An exception in a native kernel is a Python error, after which the process goes on."""

import sys

import pytest

from neuroevo_jax.kernels.choice import cpu_build
from support import python

# A thread's scratch has a vector for each input, so it is far larger than the arguments.
OUT_OF_MEMORY = """
import os, resource
import jax, jax.numpy as jnp, pytest
import neuroevo_jax as ne

size = 2**22
genomes, x = ne.MatrixGenome(jnp.ones((2, size + 2, 1)), jnp.ones(2, int)), jnp.zeros((1, size))
outputs = jax.jit(lambda genomes, x: genomes.mean_loss(x, x[:, :1], lambda a, b: (a - b).sum()))
wanted = jax.device_get(outputs(genomes, x))
used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
limits = resource.getrlimit(resource.RLIMIT_AS)
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, limits[1]))
with pytest.raises((RuntimeError, ValueError), match="a native kernel ran out of memory"):
    jax.device_get(outputs(genomes, x))
resource.setrlimit(resource.RLIMIT_AS, limits)
assert (outputs(genomes, x) == wanted).all()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux" or not cpu_build(), reason="needs kernels and Linux")
def test_a_kernel_that_runs_out_of_memory_raises():
    python(OUT_OF_MEMORY, JAX_PLATFORMS="cpu")
