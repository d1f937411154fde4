"""Helpers, and independent float64 references, that several test files use."""

import collections
import contextlib
import ctypes
import math
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import chex
import jax
import numpy as np
import pytest
from scipy import special

import neuroevo_jax as ne
from neuroevo_jax.cli import main
from neuroevo_jax.kernels import build, choice

ROOT = Path(__file__).parents[1]


NO_EMULATOR = "the emulator needs Linux and a build: run python neuroevo_jax/kernels/build.py"


def has_emulator():
    return build.library_path(build.LAUNCHER).exists()


def in_form(form, function, *arguments):
    """`function`, compiled in this form for the device that suits it; its results on the host."""
    device = jax.devices(None if form == "gpu" else "cpu")[0]
    with choice.forced_form(form), jax.default_device(device):
        return jax.device_get(jax.jit(function)(*jax.device_put(arguments, device)))


def equations(jaxpr, around=()):
    """Each operation, with the names of those that it is inside of."""
    for equation in jaxpr.eqns:
        yield equation, around
        for value in jax.tree.leaves(equation.params):
            if hasattr(value, "eqns"):
                yield from equations(value, (*around, equation.primitive.name))


def spoilt(tree, seed):
    """Whole numbers replaced by ones out of range, as only a bug or a damaged file would."""
    random = np.random.default_rng(seed)

    def spoil(array):
        wild = random.choice(
            [-(2**31), -70, -1, 0, 3, 9, 12, 41, 70, 2**20, 2**31 - 1], array.shape
        )
        chosen = random.random(array.shape) < random.choice([0, 0.05, 0.5])
        return np.where(chosen, wild, array).astype("i4") if array.dtype == "i4" else array

    return jax.tree.map(spoil, tree)


def data_file(name):
    """A real data file. Without it the test skips, or fails if the data are required."""
    folder = os.environ.get("NEUROEVO_JAX_DATA")
    if folder and (Path(folder) / name).is_file():
        return Path(folder) / name
    stop = pytest.fail if os.environ.get("NEUROEVO_JAX_REQUIRE_DATA") else pytest.skip
    stop(f"needs the real data: set NEUROEVO_JAX_DATA to a folder that holds {name}")


def random_matrices(seed, size, num_inputs=14, num_outputs=1, max_hidden=14, density=0.7):
    """Weights and widths. The padding is left full of numbers, which must be ignored."""
    random = np.random.default_rng(seed)
    shape = (size, num_inputs + 1 + num_outputs, max_hidden)
    weights = random.uniform(-1, 1, shape) * (random.random(shape) < density)
    return weights.astype(np.float32), random.integers(1, max_hidden + 1, size, dtype=np.int32)


def matrix_outputs(weights, num_hidden, x):
    live = np.asarray(weights, np.float64)[:, : int(num_hidden)]
    num_inputs = x.shape[1]
    hidden = 1 / (1 + np.exp(-(x @ live[:num_inputs] + live[num_inputs])))
    return hidden @ live[num_inputs + 1 :].T


def random_layers(seed, size, max_layers=3, activation="tanh"):
    """Genomes of 3 inputs, 2 outputs and up to 5 nodes a layer, with their padding left full."""
    random = np.random.default_rng(seed)
    shape = size, 6 + 8 * (max_layers - 1), 5
    is_used = np.arange(max_layers) < random.integers(1, max_layers + 1, (size, 1))
    weights = random.normal(size=shape) * (random.random(shape) < 0.8)
    return ne.LayeredGenome(weights, random.integers(1, 6, is_used.shape) * is_used, 2, activation)


def layered_outputs(genome, x):
    rows, values = np.asarray(genome.weights, np.float64), x
    for layer, width in enumerate(width for width in genome.widths.tolist() if width):
        bias = rows.shape[1] if layer else x.shape[1]
        block, rows = np.split(rows, [bias + 1 + genome.num_outputs])
        totals = values @ block[: values.shape[1], :width] + block[bias, :width]
        values = ACTIVATIONS[genome.activation](totals)
    return values @ block[bias + 1 :, :width].T


def random_graphs(seed, size, most_hidden, max_hidden, recurrent=False):
    """Genomes of 3 inputs and 2 outputs, each with 70 random links or all it can have, unsorted."""
    random, first_output, genomes = np.random.default_rng(seed), 4 + max_hidden, []
    for num_hidden in [most_hidden, *random.integers(0, most_hidden + 1, size - 1)]:
        live = [*range(4 + num_hidden), first_output, first_output + 1]
        pairs = [(s, t) for s in live for t in live[4:] if recurrent or s < min(t, first_output)]
        pairs = random.permutation(pairs)[:70]
        genes = np.pad(pairs, ((0, 70 - len(pairs)), (0, 0))).T
        weights, active = random.normal(0, 0.6, 70), random.random(70) < 0.9
        markings, ids = 1 + 100 * genes[0] + genes[1], -1 - np.arange(max_hidden)
        genomes.append((weights, num_hidden, len(pairs), *genes, active, markings, ids))
    arrays = map(np.array, zip(*genomes, strict=True))
    return ne.GraphGenome(*arrays, 3, 2, recurrent=recurrent)


ACTIVATIONS = {
    "identity": lambda z: z,
    "tanh": np.tanh,
    "sigmoid": special.expit,
    "steep_sigmoid": lambda z: special.expit(4.9 * z),
    "steep_tanh": lambda z: 2 * special.expit(4.9 * z) - 1,
    "relu": lambda z: np.maximum(z, 0),
    "sin": np.sin,
    "abs": np.abs,
    "gauss": lambda z: np.exp(-(z**2)),
}


def genes(genome):
    """(source, target, weight, enabled) for each gene."""
    columns = genome.sources, genome.targets, genome.weights, genome.active
    return list(zip(*(c[: genome.num_genes].tolist() for c in columns), strict=True))


AGGREGATIONS = {
    "sum": sum,
    "product": math.prod,
    "max": lambda terms: np.max(terms, axis=0) if terms else 0,
    "min": lambda terms: np.min(terms, axis=0) if terms else 0,
    "mean": lambda terms: sum(terms) / max(len(terms), 1),
}


def varied(genomes, seed=0):
    """With random aggregations and, if they are recurrent, time constants."""
    random, shape = np.random.default_rng(seed), genomes.hidden_ids.shape
    times = random.choice([1, 1.5, 7], shape) if genomes.recurrent else None
    kinds = random.integers(0, len(AGGREGATIONS), shape)
    return genomes.replace(
        aggregation=tuple(AGGREGATIONS), aggregations=kinds, time_constants=times
    )


def graph_outputs(genome, rows):
    """A plain graph walk. A feed-forward one recurses from the outputs, and trusts no order."""
    genome, rows = jax.device_get(genome), np.asarray(rows, np.float64)
    links = [gene[:3] for gene in genes(genome) if gene[3]]
    outputs = range(genome.first_output, genome.first_output + genome.num_outputs)

    def node_value(node, value_of):
        name = genome.output_activation if node in outputs else genome.hidden_activation
        if isinstance(name, tuple):
            name = name[genome.activations[node - genome.first_hidden]]
        kind = "sum" if node in outputs else genome.aggregation
        if isinstance(kind, tuple):
            kind = kind[genome.aggregations[node - genome.first_hidden]]
        own = {s: w * value_of(s) for s, t, w in links if t == node and w}
        return ACTIVATIONS[name](
            own.pop(genome.num_inputs, 0) + AGGREGATIONS[kind]([*own.values()])
        )

    def recurse(node):
        if node not in values:
            values[node] = node_value(node, recurse)
        return values[node]

    if not genome.recurrent:
        values = dict(enumerate([*rows.T, np.ones(len(rows))]))
        return np.column_stack([np.broadcast_to(recurse(node), len(rows)) for node in outputs])
    results, values = [], collections.defaultdict(float)
    for row in rows:
        values.update(enumerate([*row, 1.0]))
        for node in range(genome.first_hidden, genome.first_hidden + genome.num_hidden):
            time = (
                1
                if genome.time_constants is None
                else genome.time_constants[node - genome.first_hidden]
            )
            values[node] += (node_value(node, values.__getitem__) - values[node]) / time
        results.append([node_value(node, values.__getitem__) for node in outputs])
        values.update(zip(outputs, np.clip(results[-1], -1, 1), strict=True))
    return np.array(results)


def assert_frequency(hits, trials, probability):
    """Within five standard deviations of a binomial count."""
    spread = np.sqrt(trials * probability * (1 - probability))
    assert abs(int(hits) - trials * probability) <= 5 * spread, (hits / trials, probability)


def assert_same_bits(first, second):
    chex.assert_trees_all_equal(first, second, strict=True)


def assert_same_run(first, second):
    assert_same_bits((first.records, first.champions), (second.records, second.champions))
    if first.genomes is not None and second.genomes is not None:
        assert_same_bits((first.genomes, first.evaluation), (second.genomes, second.evaluation))
    np.testing.assert_equal(first.fresh_fitness, second.fresh_fitness)


@contextlib.contextmanager
def compilations():
    """A list that gains the name of every program that is compiled in this context."""
    names = []

    def listen(event, duration, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def command(capsys, *arguments):
    """Run the command in this process: its exit status, output and errors."""
    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    return stop.value.code, *capsys.readouterr()


def start_python(code, *arguments, **environment):
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": paths} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    try:
        output, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, errors
    return output


def python(code, *arguments, **environment):
    """The output of `code` in a fresh process."""
    return finish(start_python(code, *arguments, **environment))


def start_two_processes(code, *arguments):
    """Each gets a free loopback address and its rank after the `arguments`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    return [start_python(code, *arguments, address, rank) for rank in (0, 1)]


def on_two_processes(code, *arguments):
    children = start_two_processes(code, *arguments)
    try:
        for child in children:
            finish(child)
    finally:
        for child in children:
            child.kill()


def exported_to_c(model, folder):
    """A function of rows, which are its steps, through the compiled `to_c`."""
    stem = folder / f"network{len(list(folder.glob('*.c')))}"
    text = model.to_c(stem.with_suffix(".c"))
    strict = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"
    if shutil.which("cc") is None:
        pytest.skip("needs a C compiler")
    subprocess.run(["cc", *strict, f"{stem}.c", "-o", f"{stem}.so", "-lm"], check=True)
    library, sizes = ctypes.CDLL(f"{stem}.so"), dict(re.findall(r"NETWORK_(\w+) (\d+)", text))
    state = np.zeros(int(sizes["STATE_SIZE"]), "f4")

    def step(row):
        outputs, inputs = np.zeros(int(sizes["NUM_OUTPUTS"]), "f4"), np.array(row, "f4")
        library.network_step(state.ctypes, inputs.ctypes, outputs.ctypes)
        return outputs

    return lambda rows: np.array([step(row) for row in rows])


def exported_to_python(model):
    """Likewise for `to_python`."""
    exec(model.to_python(), names := {})

    def through(rows):
        state = names["initial_state"]()
        for row in rows:
            state, outputs = names["step"](state, row)
            yield outputs

    return lambda rows: list(through(rows))


def small_regression(seed=0, **settings):
    random = np.random.default_rng(seed)
    x = random.normal(size=(40, 3))
    return ne.Regression(x, np.tanh(x[:, 0]) - 0.5 * x[:, 1], **settings)


def grown_population(generations, recurrent):
    """Graph genomes grown fast into small capacities, and how often each was reached."""
    algorithm = ne.NEAT(
        population_size=41,
        recurrent=recurrent,
        max_hidden=7,
        max_links=37,
        max_species=4,
        initial_hidden=1,
        threshold=3,
        add_node_rate=0.5,
        add_link_rate=0.6,
        enable_rate=0.2,
        disable_rate=0.05,
    )
    state, reached = algorithm.init(jax.random.key(0), 3, 2), collections.Counter()
    for generation in range(generations):
        fitness = np.random.default_rng(generation).normal(size=41)
        state, info = algorithm.tell(jax.random.key(generation), state, fitness)
        reached.update({name: int(count) for name, count in info.overflows.items()})
    return algorithm.ask(state), reached
