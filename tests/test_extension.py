"""Other people's algorithms, genomes, problems, decoders and operators."""

import ast
import io
import math
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from matplotlib.figure import Figure

import neuroevo_jax as ne
import third_party
from neuroevo_jax.core.pytree import TAGGED
from neuroevo_jax.core.settings import rate
from neuroevo_jax.kernels.choice import forced_form
from support import (
    ROOT,
    assert_same_bits,
    assert_same_run,
    grown_population,
    matrix_outputs,
    random_graphs,
    small_regression,
)

ROWS, GASP, KEY = small_regression(), ne.GASP(population_size=31), jax.random.key(0)
STRATEGY = third_party.EvolutionStrategy(population_size=31)
SINES = ne.FitnessSharing(population_size=31, operators=third_party.SINES)
DECODED = ne.Decoded(GASP, third_party.Tiled())
CASES = {
    "algorithm": (STRATEGY, ROWS),
    "genome": (SINES, ROWS),
    "problem": (GASP, third_party.Chase()),
    "decoder": (DECODED, ROWS),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_it_runs_sweeps_resumes_and_plots(case, tmp_path):
    algorithm, problem = CASES[case]
    result = ne.run(algorithm, problem, 40, seed=1)
    assert result.history.mean_fitness[-5:].mean() > 0.7 * result.history.mean_fitness[0]
    again = ne.evaluate(result.best, problem, result.best_key, result.best_generation)
    assert again == pytest.approx(result.best_fitness, rel=1e-5)

    ne.run(algorithm, problem, 7, seed=1, checkpoint=tmp_path / "run.npz")
    assert_same_run(ne.run(algorithm, problem, 40, 1, checkpoint=tmp_path / "run.npz"), result)
    ne.sweep({"arm": algorithm}, problem, 7, 2, checkpoint=tmp_path / "sweep.npz")
    study = ne.sweep({"arm": algorithm}, problem, 40, 2, checkpoint=tmp_path / "sweep.npz")
    assert_same_run(study["arm"][1], result)
    loaded = ne.load(tmp_path / "sweep.npz")
    assert loaded.table.equals(study.table)
    assert_same_run(loaded["arm"][1], result)

    ne.plot.overview(result, Figure()).savefig(io.BytesIO(), dpi=20)
    axes = Figure().subplots(3)
    assert ne.plot.genome(result, axes[0]).images[0].get_array().count() == np.count_nonzero(
        result.best.genome.wiring().weights
    )
    assert len(ne.plot.curves(study, ax=axes[1]).lines[0].get_ydata()) == 40
    assert ne.plot.lifespans(study, axes[2]).get_legend()


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_it_sweeps_and_resumes_in_the_stacks_of_a_gpu(case, tmp_path):
    with forced_form("gpu"):
        whole = ne.sweep({"arm": CASES[case][0]}, CASES[case][1], 9, 3)
        for generations in (4, 9):
            options = {"seeds": 3, "checkpoint": tmp_path / "sweep.npz"}
            resumed = ne.sweep({"arm": CASES[case][0]}, CASES[case][1], generations, **options)
    for pair in zip(resumed["arm"], whole["arm"], strict=True):
        assert_same_run(*pair)


def test_the_extensions_import_only_public_names():
    tree = ast.parse((ROOT / "tests" / "third_party.py").read_text())
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert modules == {"typing", "neuroevo_jax.core.settings"}


def test_only_a_genomes_own_folder_asks_for_its_type():
    for file in (ROOT / "neuroevo_jax").rglob("*.py"):
        asked = re.findall(
            r"isinstance\([^()]*\b(Matrix|Layered|Graph|Decoded)Genome", file.read_text()
        )
        folders = {name.lower().replace("layered", "matrix") for name in asked}
        assert folders <= {file.parent.name, file.stem}, file


@pytest.mark.slow
def test_an_algorithm_without_species_has_none_of_their_figures():
    study = ne.sweep({"plain": STRATEGY, "GASP": GASP}, ROWS, 3, 2)
    result = study["plain"][0]
    assert "num_species" not in result.history
    assert result.species.empty
    assert (result.history.step_length > 0).all()
    assert study.table.mean_lifespan.isna().tolist() == [True, True, False, False]


@pytest.mark.parametrize("algorithm", [SINES, DECODED], ids=["genome", "decoder"])
def test_a_new_genome_is_saved_exported_and_refined(algorithm, tmp_path):
    ne.run(algorithm, ROWS, 5).best.save(tmp_path / "net.npz")
    model = ne.load(tmp_path / "net.npz")
    scope = vars(math) | {"sigmoid": lambda z: 1 / (1 + math.exp(-z))}
    scope |= dict(zip(model.input_names, ROWS.x[0], strict=True))
    exec(model.formula(), scope)
    assert scope["y0"] == pytest.approx(model(ROWS.x)[0, 0], abs=1e-5)
    assert ROWS.error(ne.refine(model, ROWS, 100)) < 0.99 * ROWS.error(model)


def test_a_decoded_model_is_the_network_that_its_code_draws():
    result = ne.run(DECODED.replace(mutation_rate=0.1), ROWS, 5)
    assert result.algorithm.algorithm.mutation_rate == 0.1
    code, scaling = result.best.genome.code, result.best.scaling
    drawn = matrix_outputs(code.weights, code.num_hidden, np.linspace(-3, 3, 10)[:, None])
    wanted = scaling.decode(matrix_outputs(drawn.reshape(5, 2), 2, scaling.encode(ROWS.x)))
    np.testing.assert_allclose(result.best(ROWS.x), wanted, atol=1e-6)
    assert -result.best_fitness == pytest.approx(np.mean((wanted - ROWS.y) ** 2), rel=1e-4)
    warm = ne.run(DECODED, ROWS, 1, start=result.best)
    assert warm.best_fitness == pytest.approx(result.best_fitness)


@pytest.mark.parametrize("case", ["algorithm", "genome"])
def test_a_file_opens_without_the_classes_that_made_it(case, tmp_path, monkeypatch):
    algorithm = CASES[case][0]
    study = ne.sweep(ne.grid(algorithm, population_size=[31]), ROWS, 3, 2)
    study.save(tmp_path / "study.npz")
    for kind in (third_party.EvolutionStrategy, third_party.SineGenome):
        monkeypatch.delitem(TAGGED, kind.file_tag)
    ne.load(tmp_path / "study.npz").save(tmp_path / "again.npz")
    loaded = ne.load(tmp_path / "again.npz")
    result, original = (each["population_size=31"][1] for each in (loaded, study))
    assert loaded.table.equals(study.table)
    assert result.history.equals(original.history)
    assert result.algorithm.population_size == 31
    assert "<saved " in repr(result)
    if case == "algorithm":
        np.testing.assert_array_equal(result.best(ROWS.x), original.best(ROWS.x))
    else:
        with pytest.raises(ValueError, match="third-party-sines; import that class"):
            result.best(ROWS.x)


def test_an_operator_is_swapped_without_a_subclass():
    def add_one(key, genome):
        return genome.with_weights(genome.weights + 1)

    algorithm = GASP.replace(mutate_fn=add_one, crossover_rate=0, interspecies_rate=0)
    state = algorithm.init(KEY, 3, 1)
    after, info = algorithm.tell(KEY, state, np.arange(31.0))
    parents = state.population[info.parents[:, 0]]
    np.testing.assert_array_equal(after.population.weights, (parents.weights + 1) * parents.live)
    with pytest.raises(ValueError, match="from mutate_fn must be shaped like"):
        GASP.replace(mutate_fn=lambda key, genome: genome.weights).tell(KEY, state, np.zeros(31))


@pytest.mark.slow
def test_a_structural_operator_needs_only_public_names():
    def grow(key, genome):
        gene, source = jax.random.randint(key, (2,), 0, jnp.array([genome.num_genes, 4]))
        return genome.with_node(gene).with_link(source, genome.first_hidden, 0.5)

    operators = ne.GraphOperators(mutate_fn=grow, max_hidden=7, max_links=37)
    before = grown_population(1, recurrent=False)[0]
    after, _ = jax.jit(operators.mutate)(KEY, before, np.arange(41) > 0)
    after.replace()  # which checks the structure
    assert (after.num_hidden - before.num_hidden).tolist() == [0] + [1] * 40
    assert set((after.num_genes - before.num_genes)[1:].tolist()) == {2, 3}


def test_settings_of_the_operators_are_the_algorithms_own():
    class Bold(ne.GASP):
        mutation_rate: float = rate(0.5)

    assert ne.GASP(max_hidden=3) == ne.GASP(operators=ne.MatrixOperators(max_hidden=3))
    assert Bold().operators.mutation_rate == 0.5
    assert Bold().replace(mutation_rate=0.2).operators.mutation_rate == 0.2
    assert Bold(operators=ne.MatrixOperators(mutation_rate=0.3)).mutation_rate == 0.3
    graphs = ne.Crowding(operators=ne.GraphOperators(), add_node_rate=0.2)
    assert repr(graphs) == "Crowding(operators=GraphOperators(add_node_rate=0.2))"
    assert list(ne.grid(graphs, weight_step=[1, 2])) == ["weight_step=1", "weight_step=2"]
    with pytest.raises(TypeError, match="no setting 'min_hidden'"):
        graphs.replace(min_hidden=2)
    with pytest.raises(ValueError, match="must be of the class MatrixOperators"):
        ne.GASP(operators=ne.GraphOperators())


@pytest.mark.slow
def test_an_algorithm_is_told_objectives_and_behaviour():
    class Explorer(ne.GASP):
        def respond(self, key, state, evaluation):
            return self.next_state(
                key, state, evaluation.behaviour[:, 0] + evaluation.objectives[:, 1]
            )

    def fitness(network, key, generation):
        place = network(jnp.ones(1))
        return ne.Evaluation(-(place[0] ** 2), objectives=[1, place[0]], behaviour=place)

    problem = ne.Objective(fitness, 1, 1, stationary=True)
    result = ne.run(Explorer(population_size=31), problem, 30)
    places = result.population([1.0])
    assert places.mean() > 2 > abs(result.best([1.0]))
    np.testing.assert_allclose(result.evaluation.behaviour, places, rtol=1e-5)
    details = ne.evaluate(result.population, problem, details=True)
    np.testing.assert_allclose(details.objectives, np.c_[np.ones(31), places], rtol=1e-5)
    with pytest.raises(ValueError, match=r"behaviour must have shape \(31, \.\.\.\)"):
        GASP.tell(KEY, GASP.init(KEY, 1, 1), ne.Evaluation(np.zeros(31), behaviour=np.zeros(3)))


class InNumPy(ne.Problem):
    on_host, arity, stationary = True, (3, 1), True
    fails_at: int = ne.static(0)

    def score(self, population, key, generation, state):
        if int(generation) == self.fails_at:
            raise RuntimeError("the simulator broke")
        return -np.abs(np.asarray(population.genome.weights)[:, 0, 0] - 0.5)


class InJAX(ne.Problem):
    arity, stationary = (3, 1), True

    def score(self, population, key, generation, state):
        return -jnp.abs(population.genome.weights[:, 0, 0] - 0.5)


@pytest.mark.slow
def test_the_host_driver_runs_the_same_generations(tmp_path):
    compiled = ne.run(GASP, InJAX(), 9, test=InJAX())
    wanted = ne.sweep(GASP, InNumPy(), 9, 2, test=InNumPy())["GASP"][0]
    assert_same_bits((wanted.genomes, wanted.champions), (compiled.genomes, compiled.champions))
    chex.assert_trees_all_close(wanted.records, compiled.records, rtol=1e-6)
    for generations in (4, 9):
        resumed = ne.run(GASP, InNumPy(), generations, test=InJAX(), checkpoint=tmp_path / "a")
    assert_same_run(resumed, wanted)
    with pytest.raises(RuntimeError, match="the simulator broke"):
        ne.run(GASP, InNumPy(fails_at=4), 9, checkpoint=tmp_path / "b")
    assert ne.load(tmp_path / "b").num_generations == 3


@pytest.mark.slow
def test_a_simulator_that_stays_broken_loses_nothing_and_saves_cost_no_scores(tmp_path):
    calls = []

    class Remote(ne.Problem):
        on_host, arity = True, (3, 1)

        def score(self, population, key, generation, state):
            calls.append(int(generation))
            if len(calls) > 4:
                raise ConnectionError
            return np.arange(len(population), dtype=float)

    for generations, every in ((9, 1), (9, None), (4, None)):
        path = tmp_path / f"{generations} {every}"
        with pytest.raises(ConnectionError):
            ne.run(GASP, Remote(), generations, checkpoint=path, checkpoint_every=every)
        assert calls[:4] == [1, 2, 3, 4]
        assert ne.load(path).num_generations == 4
        calls.clear()


def test_what_an_operator_leaves_impossible_is_tidied_and_what_it_fills_is_counted(tmp_path):
    def rewire(key, genome):
        sources = genome.sources.at[:2].set(genome.sources[2]).at[3].set(genome.first_output)
        return genome.replace(sources=sources, targets=genome.targets.at[:2].set(genome.targets[2]))

    before = random_graphs(0, 5, 3, 3)
    operators = ne.GraphOperators(
        hidden_activation="tanh", max_hidden=3, max_links=70, mutate_fn=rewire
    )
    after, overflows = jax.jit(operators.mutate)(KEY, before, np.ones(5, bool))
    assert (before.num_genes - after.replace().num_genes).tolist() == [3] * 5
    assert overflows["max_hidden"] == (before.num_hidden == 3).sum() > 0

    untidy = ne.Model(jax.jit(jax.vmap(rewire, (None, 0)))(KEY, before))
    untidy.save(tmp_path / "model.npz")
    assert_same_bits(ne.load(tmp_path / "model.npz"), untidy)


@pytest.mark.slow
def test_a_grid_of_optimizers_resumes_also_from_its_saved_study(tmp_path):
    def sweep(generations):
        optimizers = [optax.adam(0.1, mu_dtype=jnp.bfloat16), optax.sgd(0.1)]
        arms = ne.grid(STRATEGY, optimizer=optimizers)
        return ne.sweep(arms, ROWS, generations, 1, checkpoint=tmp_path / "sweep.npz")

    sweep(2).save(tmp_path / "sweep.npz")
    resumed = sweep(4)
    assert [arm.split()[-1] for arm in resumed] == ["1", "2"]
    for arm, algorithm in resumed.arms.items():
        assert_same_run(resumed[arm][0], ne.run(algorithm, ROWS, 4))
