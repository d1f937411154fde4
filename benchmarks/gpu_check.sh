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
part() {
    timeout "$2" python3 "${@:3}" 2>&1 | tee "$out/$1.txt" || status=1
}
part tests 220 -m pytest -q $workers -m "" tests/test_{gpu,kernels,matrix_evaluator,graph_genome}.py \
    tests/test_{gasp,selection,diversity,neat_operators,precision,cache}.py \
    tests/test_{activations,double_pole,control}.py
part full_width 50 benchmarks/full_width.py
part control 60 benchmarks/control_speed.py
part sweep 90 benchmarks/sweep_cost.py
part bench 170 -m neuroevo_jax bench --min-population 100000 --max-population 1000000 --out "$out"
echo "Results are in $out"
exit $status
