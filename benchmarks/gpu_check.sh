#!/usr/bin/env bash
# Test and benchmark on a GPU from a bare checkout: bash benchmarks/gpu_check.sh [FOLDER]
# Needs JAX with CUDA, pytest and the dependencies; installs nothing and uses no network.
set -uo pipefail
cd "$(dirname "$0")/.."
out=$(mkdir -p "${1:-results}" && mktemp -d "${1:-results}/gpu-XXXX")
export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" XLA_PYTHON_CLIENT_PREALLOCATE=false

python3 -c "import jax; assert jax.default_backend() == 'gpu', 'JAX sees no GPU'" || exit 1

# Each part has a time limit, and together they stay under ten minutes. Timings run alone.
workers=$(python3 -c "import xdist; print('-n 6')" 2>/dev/null)
status=0
timeout 250 python3 -m pytest -q $workers tests/test_{gpu,matrix_evaluator,graph_genome,gasp}.py \
    tests/test_{selection,diversity,neat_operators}.py 2>&1 | tee "$out/tests.txt" || status=1
timeout 70 python3 benchmarks/full_width.py | tee "$out/full_width.txt" || status=1
timeout 260 python3 -m neuroevo_jax bench --min-population 10000 --max-population 1000000 \
    --out "$out" | tee "$out/bench.txt" || status=1
echo "Results are in $out"
exit $status
