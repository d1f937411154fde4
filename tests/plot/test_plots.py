import io
import tracemalloc
from types import SimpleNamespace

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import neuroevo_jax as ne
from neuroevo_jax.genomes.activations import ACTIVATIONS
from support import grown_population, random_graphs, small_regression

# Broken mathematics, if matplotlib were to read it as such.
ODD = r"_cost $\nosuch$"
ROWS = small_regression(input_names=(ODD, "b", "c"), output_names=(ODD,))
GASP = ne.GASP(population_size=31)


@pytest.fixture(scope="module")
def study():
    return ne.sweep(ne.grid(GASP, kill_rate=[0, 0.1], mutation_rate=[0.01, 0.1, 0.3]), ROWS, 6, 3)


def drawn(plot, *arguments):
    ax = Figure().subplots()
    assert plot(*arguments, ax=ax) is ax
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    ax.figure.savefig(io.BytesIO())
    return ax


def test_plots_of_a_run(study):
    result = study[next(iter(study))][0]
    history = result.history
    np.testing.assert_array_equal(
        drawn(ne.plot.fitness, result).lines[0].get_ydata(), history.best_fitness
    )
    np.testing.assert_array_equal(
        drawn(ne.plot.diversity, result).lines[0].get_ydata(), history.diversity
    )
    bands = [patch.get_data() for patch in drawn(ne.plot.species_sizes, result).patches]
    assert sum((band.values - band.baseline).sum() for band in bands) == 31 * 6
    assert drawn(ne.plot.lifespans, result).patches[0].get_data().values.sum() == len(
        result.species
    )
    errors = drawn(ne.plot.error_by_size, result, ROWS).lines[0].get_ydata()
    np.testing.assert_allclose(-errors, list(result.front_fitness.values()), rtol=1e-4)
    dots = drawn(ne.plot.predictions, result, ROWS).collections[0].get_offsets()
    np.testing.assert_array_equal(dots, np.hstack([ROWS.y, result.best(ROWS.x)]))
    assert len(drawn(ne.plot.network, result).lines) == result.best.num_links
    assert drawn(ne.plot.genome, result).images[0].get_array().count() == result.best.num_links
    plt.close(ne.plot.overview(result))


@pytest.mark.parametrize("recurrent", [False, True])
def test_every_link_of_a_graph_is_drawn(recurrent):
    genome = grown_population(12, recurrent)[0][0]
    ax = drawn(ne.plot.network, genome)
    assert len(ax.lines) == genome.num_links
    assert drawn(ne.plot.genome, genome).images[0].get_array().count() == genome.num_links


def test_plots_of_a_study(study):
    first = study.histories.query("arm == 'kill_rate=0, mutation_rate=0.01'")
    curve = drawn(ne.plot.curves, study).lines[0].get_ydata()
    np.testing.assert_allclose(curve, first.groupby("generation").best_fitness.mean())
    cells = drawn(ne.plot.heatmap, study, "mutation_rate", "kill_rate").images[0].get_array()
    np.testing.assert_allclose(cells, study.summary()["mean"].to_numpy().reshape(2, 3))
    odd = ne.sweep({ODD: GASP}, ROWS, 6, 2)
    for plot in (ne.plot.curves, ne.plot.lifespans):
        assert drawn(plot, odd).get_legend().get_texts()[0].get_text().startswith("_cost")
    with pytest.raises(ValueError, match="two settings"):
        ne.plot.heatmap(odd)


def made_up(runs, arms=None):
    """What plots read of a study. `runs` has each (arm, seed)'s history and seconds, or None."""
    ended = {key: run for key, run in runs.items() if run}
    table = pd.DataFrame(runs.keys(), columns=["arm", "seed"])
    table["generations"] = [run and len(run[0]) for run in runs.values()]
    table["seconds"] = [run and run[1] for run in runs.values()]
    table["evaluations"] = 10 * table.generations
    runs = {key: run or ([99], 1) for key, run in runs.items()}  # one that is running has a history
    rows = [(*key, g, value) for key, run in runs.items() for g, value in enumerate(run[0], 1)]
    histories = pd.DataFrame(rows, columns=["arm", "seed", "generation", "best_fitness"])
    last = pd.Series({key: run[0][-1] for key, run in ended.items()}).unstack(0)
    last = last.reindex(table.seed.unique(), columns=table.arm.unique())
    return SimpleNamespace(
        arms=arms, table=table, histories=histories, by_seed=lambda _: last, default_column="score"
    )


@pytest.mark.parametrize(
    ("x", "places", "means"),
    [
        ("generation", [2, 3, 4], [11, 11.5, 12]),
        ("evaluations", [20, 30, 40], [11, 11.5, 12]),
        ("seconds", np.linspace(2, 4, 4), [6, 6, 6.5, 12]),
    ],
)
def test_every_point_of_a_curve_is_of_the_same_runs(x, places, means):
    runs = {("a", 0): ([np.nan, 2, 3, 4], 4), ("a", 1): ([10, 20], 4), ("a", 2): None}
    study = made_up(runs | {("b", 2): None})
    (line,) = ne.plot.curves(study, ax=Figure().subplots(), x=x).lines
    np.testing.assert_allclose(line.get_xydata().T, [places, means])


@pytest.mark.parametrize("layout", ["new", "constrained", None])
def test_fourteen_arms_are_told_apart_by_a_legend_that_covers_nothing(layout):
    names = list(ne.grid([GASP, ne.SGA()], mutation_rate=np.arange(1, 8) / 80, kill_rate=[0.05]))
    study = made_up({(name, 0): ([0, index], 1) for index, name in enumerate(names)})
    ax = ne.plot.curves(study, ax=None if layout == "new" else Figure(layout=layout).subplots())
    ax.figure.draw_without_rendering()
    plt.close(ax.figure)
    assert len({(line.get_color(), line.get_linestyle()) for line in ax.lines}) == 14
    assert [text.get_text() for text in ax.get_legend().get_texts()] == names
    box, page = ax.get_legend().get_window_extent(), ax.figure.bbox
    assert not box.overlaps(ax.bbox)
    assert not box.overlaps(ax.xaxis.label.get_window_extent())
    assert page.count_contains(box.corners()) == 4
    assert (ax.bbox.size > 0.4 * page.size).all()


def test_a_heat_map_takes_one_algorithm_of_several():
    arms = ne.grid([ne.Islands(GASP), ne.SGA()], kill_rate=[0.1, 0], max_hidden=[5, 6, 7])
    study = made_up({(name, 0): ([index], 1) for index, name in enumerate(arms)}, arms)
    for algorithm, first in [("SGA", 6), (ne.SGA, 6), ("Islands(GASP)", 0), (ne.Islands(GASP), 0)]:
        ax = ne.plot.heatmap(study, "max_hidden", ax=Figure().subplots(), algorithm=algorithm)
        assert (ax.images[0].get_array() - first).tolist() == [[3, 4, 5], [0, 1, 2]]
    with pytest.raises(ValueError, match="algorithm="):
        ne.plot.heatmap(study, "max_hidden", "kill_rate")
    with pytest.raises(ValueError, match=r"has Islands\(GASP\), SGA"):
        ne.plot.heatmap(study, algorithm="NEAT")


def test_a_study_gives_tables_and_curves_for_a_paper(study):
    table = study.summary(["train_error", "best_hidden"])
    pd.testing.assert_frame_equal(table["best_hidden"], study.summary("best_hidden"))
    assert "best_fitness, mean ± 90% CI" in study.summary(confidence=0.9, format="markdown")
    assert study.compare(baseline=next(iter(study)), format="latex").count("\\\\") == 2 + 5
    line = ne.plot.curves(study, ax=Figure().subplots(), x="evaluations").lines[0]
    np.testing.assert_allclose(line.get_xdata(), 31 * np.arange(1, 7))


def test_summaries_are_short(study):
    result = study[next(iter(study))][0]
    state = GASP.init(result.best_key, 3, 1)
    for value in (
        study,
        result,
        result.best,
        result.population,
        result.best.genome,
        state,
        ROWS,
        GASP,
    ):
        assert len(repr(value)) < 900
        assert "array" not in repr(value).lower()
    assert repr(GASP.replace(kill_rate=0)) == "GASP(population_size=31, kill_rate=0.0)"


def with_species(result, ids, sizes):
    """`result` with as many generations as these species [generations, slots] have."""
    records = jax.tree.map(lambda rows: rows[np.zeros(len(ids), int)], result.records)
    return result.replace(
        records=records.replace(species_ids=ids, species_sizes=sizes, by_width=False)
    )


def test_species_are_stacked_by_id_and_may_come_back(study):
    ids = np.array([[7, 2], [7, 2], [7, 9], [2, 9]])
    result = with_species(
        study[next(iter(study))][0], ids, np.array([[1, 4], [5, 0], [2, 3], [1, 4]])
    )
    table = result.species_sizes
    assert (table.index.name, table.columns.name) == ("generation", "species")
    assert (list(table.index), list(table.dtypes)) == ([1, 2, 3, 4], [np.int64] * 3)
    assert table.to_dict("list") == {2: [4, 0, 0, 1], 7: [1, 5, 2, 0], 9: [0, 0, 3, 4]}
    bands = [patch.get_data() for patch in drawn(ne.plot.species_sizes, result).patches]
    assert [[part.tolist() for part in band] for band in bands] == [
        [[4, 0, 1], [0.5, 1.5, 3.5, 4.5], [0, 0, 0]],
        [[5, 5, 2], [0.5, 1.5, 2.5, 3.5], [4, 0, 0]],
        [[5, 5], [2.5, 3.5, 4.5], [2, 1]],
    ]


@pytest.mark.slow
def test_plots_need_no_table_of_every_species_by_every_generation(study):
    ids = 1 + np.arange(20_000)[:, None] // 40 * 2 + np.arange(2)
    result = with_species(study[next(iter(study))][0], ids, np.full(ids.shape, 15))
    tracemalloc.start()
    try:
        figure = ne.plot.overview(result, Figure())
        ne.plot.lifespans(result, Figure().subplots())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(figure.axes[2].patches) == 1000
    assert peak < 0.25 * 20_000 * 1000 * 8


def test_nodes_are_labelled_with_their_true_activations():
    def steep_own(z):
        return 3 * z

    names = [*ACTIVATIONS, "steep_own"]
    genome = random_graphs(0, 1, len(names), len(names))[0].replace(
        hidden_activation=ne.GraphOperators(
            hidden_activation=(*ACTIVATIONS, steep_own)
        ).hidden_activation,
        activations=np.arange(len(names)),
    )
    labels = [text.get_text() for text in drawn(ne.plot.network, genome).texts]
    assert labels[1 : 2 * len(names) : 2] == names  # each follows its node's name
