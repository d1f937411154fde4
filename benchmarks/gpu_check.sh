#!/usr/bin/env bash
# Test the kernels on a card from a bare checkout, and then time them: bash benchmarks/gpu_check.sh
# Needs the `cuda` extra, pytest-xdist and a C++ compiler; installs nothing and uses no network.
set -uo pipefail
cd "$(dirname "$0")/.."
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" XLA_PYTHON_CLIENT_PREALLOCATE=false

python3 neuroevo_jax/kernels/build.py
python3 -c "from neuroevo_jax.cli.output import describe_devices as d; print(d())" |
    tee /dev/stderr | grep -q "^.*gpu.*CUDA kernels" || exit 1

status=0
timeout 280 python3 -m pytest -q -n 8 -m "" tests/kernels/test_{gpu,kernels}.py \
    tests/genomes/test_{matrix_evaluator,graph_genome,activations,sequences}.py \
    tests/algorithms/test_{gasp,neat_operators,islands}.py tests/core/test_{selection,precision}.py \
    tests/{diversity,runtime/test_cache.py,problems/test_double_pole.py} || status=1
python3 benchmarks/speed/gpu.py || status=1
exit $status
