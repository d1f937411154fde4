import collections
import itertools
import math

import numpy as np
import optax
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.cli import catalogue
from neuroevo_jax.core.settings import part, rate
from neuroevo_jax.core.sources import fingerprint
from neuroevo_jax.loop.experiment import shape_of
from neuroevo_jax.storage import archive
from neuroevo_jax.storage.description import describe
from neuroevo_jax.sweeps.arms import arms_of, shown_settings, varied_settings
from support import assert_same_run, command, small_regression

GASP = ne.GASP()
RATES = {"mutation_rate": ne.log_uniform(1e-4, 1), "kill_rate": ne.uniform(0.1, 0.3)}


@pytest.fixture
def strategy():
    pytest.importorskip("evosax")
    return ne.Strategy(hidden=(), population_size=8)


def values(arms, name):
    return np.array([shown_settings(arm)[name] for arm in arms.values()])


def test_draws_have_their_distributions_and_are_independent():
    arms = ne.random_search(
        GASP, 2000, **RATES, max_hidden=ne.uniform(4.5, 8), window=ne.log_uniform(1, 7)
    )
    shares = [
        np.log10(values(arms, "mutation_rate")) / 4 + 1,
        (values(arms, "kill_rate") - 0.1) * 5,
    ]
    for share in shares:
        assert np.abs(np.sort(share) - np.linspace(0, 1, 2000)).max() < 0.04
    assert abs(np.corrcoef(shares)[0, 1]) < 0.07
    for name, chances in [
        ("max_hidden", dict.fromkeys(range(5, 9), 0.25)),
        ("window", {k: math.log((k + 1) / k, 8) for k in range(1, 8)}),
    ]:
        counts = collections.Counter(values(arms, name).tolist())
        assert {k: n / 2000 for k, n in counts.items()} == pytest.approx(chances, abs=0.03)


def test_a_draw_depends_on_just_the_seed_its_number_and_the_name():
    arms = ne.random_search(GASP, 20, **RATES)
    assert list(ne.random_search(GASP, 50, **RATES).items())[:20] == list(arms.items())
    other = ne.random_search([ne.SGA(), GASP], 20, max_hidden=[4, 9], kill_rate=RATES["kill_rate"])
    assert values(other, "kill_rate").tolist() == values(arms, "kill_rate").tolist() * 2
    assert arms_of(other, "GASP") == arms_of(other, ne.GASP) == list(other)[20:]
    assert not arms.keys() & ne.random_search(GASP, 20, seed=1, **RATES).keys()
    assert len(set(map(shape_of, arms.values()))) == 1
    # Checkpoints know arms by their names, so these must never change.
    assert next(iter(arms)) == "mutation_rate=0.081013, kill_rate=0.22751"


@pytest.mark.parametrize(
    "source",
    [ne.log_uniform(1e-9, 1e-8), ne.uniform(1 / 3, 1 / 3 + 1e-9), ne.uniform(0, 1), [1 / 3]],
    ids=repr,
)
def test_a_name_has_the_exact_value(source):
    arms = ne.random_search(GASP, 30, mutation_rate=source, kill_rate=ne.uniform(0, 0.5))
    for name, arm in arms.items():
        shown = {key: float(text) for key, text in (each.split("=") for each in name.split(", "))}
        assert GASP.replace(**shown) == arm
        assert source == [1 / 3] or source.low <= arm.mutation_rate <= source.high


def test_repeats_are_passed_over():
    settings = {"max_hidden": ne.uniform(3, 5), "kill_rate": [0, 0.1, 0.1, 0.0]}
    five = ne.random_search(GASP, 5, **settings)
    with pytest.warns(ne.EvolutionWarning, match="only 6 different arms, not 9") as caught:
        every = ne.random_search(GASP, 9, **settings)
    assert caught[0].filename == __file__
    assert list(every)[:5] == list(five)
    assert every == ne.grid(GASP, max_hidden=[3, 4, 5], kill_rate=[0, 0.1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ne.uniform(1, 1), "low below high"),
        (lambda: ne.uniform(0, math.inf), "high must be a finite"),
        (lambda: ne.log_uniform(0, 1), "above 0"),
        (lambda: ne.random_search(GASP, 0, **RATES), "num_arms"),
        (lambda: ne.random_search(GASP, 1), "needs a setting"),
        (lambda: ne.random_search(GASP, 1, kil_rate=[0]), "did you mean kill_rate"),
        (lambda: ne.random_search(GASP, 1, kill_rate=0.1), "ne.uniform"),
        (lambda: ne.random_search(GASP, 1, kill_rate=[]), "list of values"),
        (lambda: ne.random_search(GASP, 1, kill_rate={0, 0.1}), "no fixed order"),
        (lambda: ne.random_search(GASP, 1, kill_rate=ne.uniform(0, 0.501)), r"\[0, 0.5\]"),
        (lambda: ne.random_search(GASP, 1, window=ne.uniform(1.1, 1.9)), "whole numbers"),
        (lambda: ne.random_search(GASP, 1, operators=ne.uniform(0, 1)), "list of values"),
        (lambda: ne.random_search(ne.NEAT(), 1, recurrent=ne.uniform(0, 1)), "cannot be drawn"),
        (lambda: ne.grid(GASP, kill_rate=ne.uniform(0, 1)), "random_search"),
        (lambda: ne.grid(GASP, max_hidden=[4], operators__max_hidden=[5]), "same setting"),
        (lambda: catalogue.parse_source("normal:0:1"), "uniform:LOW:HIGH"),
    ],
)
def test_mistakes_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_settings_inside_wrappers_and_operators():
    inner = [ne.GASP(), ne.NEAT()]
    arms = ne.grid(ne.Islands(ne.Pareto(GASP)), algorithm__algorithm=inner, mutation_rate=[0.1, 1])
    assert list(arms.values()) == [
        ne.Islands(ne.Pareto(each.replace(mutation_rate=rate)))
        for each, rate in itertools.product(inner, [0.1, 1])
    ]
    assert {"algorithm.algorithm", "mutation_rate"} <= set(varied_settings(arms))
    assert "algorithm" not in varied_settings(arms)
    (arm,) = ne.grid(
        ne.FitnessSharing(), operators=[ne.GraphOperators()], add_node_rate=[1]
    ).values()
    assert arm.operators == ne.GraphOperators(add_node_rate=1)
    (arm,) = ne.grid(ne.HyperNEAT(), **{"algorithm.operators.max_hidden": [5]}).values()
    assert arm == ne.HyperNEAT(max_hidden=5)
    (arm,) = ne.grid(ne.Novelty(GASP), min_hidden=[90], max_hidden=[99]).values()
    assert (arm.min_hidden, arm.max_hidden) == (90, 99)


class Twice(ne.Algorithm):
    early: ne.Operators = part(ne.Operators, ne.MatrixOperators())
    late: ne.Operators = part(ne.Operators, ne.MatrixOperators())
    enable_rate: float = rate(0.5)


def test_a_name_that_occurs_twice():
    with pytest.raises(ValueError, match=r"say early\.mutation_rate or late\.mutation_rate"):
        ne.grid(Twice(), mutation_rate=[0.1])
    arms = ne.grid(Twice(), late__mutation_rate=[0.1, 0.2], early__enable_rate=[0.3, 0.4])
    assert varied_settings(arms) == ["late.mutation_rate", "enable_rate"]
    first = next(iter(arms.values()))
    assert (first.early.mutation_rate, first.late.mutation_rate) == (Twice().mutation_rate, 0.1)
    assert first.enable_rate == first.early.enable_rate == 0.3  # declared again, so one setting


def test_the_settings_of_a_strategy(strategy, tmp_path):
    arms = ne.grid(ne.Islands(strategy.replace(params={"c_mean": 0.9})), std_init=[0.5, 1])
    assert list(arms) == ["std_init=0.5", "std_init=1"]
    assert dict(arms["std_init=1"].params) == {"c_mean": 0.9, "std_init": 1}
    assert len(set(map(shape_of, arms.values()))) == 1
    assert varied_settings(arms) == ["std_init"]
    assert varied_settings({"a": strategy, "b": strategy.replace(params={"c_c": 0.5})}) == ["c_c"]

    drawn = ne.random_search(
        strategy,
        9,
        strategy=["Rm_ES"],
        m=ne.uniform(1, 3),
        T=ne.uniform(5, 9),
        hidden=ne.uniform(1, 4),
    )
    assert values(drawn, "m").dtype == values(drawn, "T").dtype == int
    assert list(dict(next(iter(drawn.values())).options)) == ["m"]
    with pytest.raises(ValueError, match="no setting 'std_init'"):
        ne.grid(strategy, strategy=["SNES", "Open_ES"], std_init=[1])

    # A function among the options keeps a file from making the arms again.
    with_code = ne.Strategy("PGPE", options={"optimizer": optax.sgd(0.1)})
    archive.save(ne.grid(ne.Islands(with_code), std_init=[0.5, 1]), tmp_path / "arms.npz")
    saved = archive.read(tmp_path / "arms.npz")
    assert varied_settings(saved) == ["std_init"]
    assert arms_of(saved, "Islands(Strategy)") == list(arms)


def test_a_checkpoint_describes_params_as_it_always_has(strategy):
    assert describe("a", strategy).texts["a.params"] == "()"
    texts = describe("a", strategy.replace(params={"std_init": 0.1})).texts
    assert texts["a.params.0"] == "('std_init', 0.1)"
    assert fingerprint(strategy.replace(params={"c_c": 0.5}).params) == fingerprint((("c_c", 0.5),))


@pytest.mark.slow
def test_each_run_gets_its_own_std_init(strategy):
    rows, arms = small_regression(), ne.grid(strategy, strategy=["SNES"], std_init=[0.001, 1])
    study = ne.sweep(arms, rows, 2, 1)
    assert study.table.std_init.tolist() == [0.001, 1]
    narrow, wide = (np.std(study[name][0].population.genome.weights) for name in arms)
    assert narrow < 0.01 * wide
    for name, arm in arms.items():
        assert_same_run(study[name][0], ne.run(arm, rows, 2))


def test_the_command_draws_at_each_point_of_its_grid(capsys, tmp_path):
    flags = "sweep --seeds 1 --generations 4 --grid kill_rate=0,0.1 --search-seed 3 --random"
    flags = [*flags.split(), "mutation_rate=log-uniform:1e-4:1", "--out", tmp_path]
    assert "--num-arms" in command(capsys, *flags)[2]
    assert command(capsys, *flags, "--num-arms", "2")[0] == 0
    points = ne.grid(GASP, kill_rate=[0, 0.1])
    arms = ne.random_search(points, 2, 3, mutation_rate=RATES["mutation_rate"])
    assert pd.read_csv(tmp_path / "runs.csv").arm.tolist() == list(arms)
