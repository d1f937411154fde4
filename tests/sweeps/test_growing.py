"""Studies that are extended, joined, parted and watched."""

import copy
import itertools
import os
import pickle
import signal
import time

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import neuroevo_jax as ne
from neuroevo_jax.loop.progress import Progress
from neuroevo_jax.loop.run_batch import RunBatch
from support import assert_same_run, small_regression

GASP, ROWS = ne.GASP(population_size=11, max_hidden=3), small_regression()


def rates(*values):
    return ne.grid(GASP, mutation_rate=values)


def assert_same_study(first, second):
    tables = (study.table.drop(columns="seconds") for study in (first, second))
    pd.testing.assert_frame_equal(*tables, check_exact=True)
    pd.testing.assert_frame_equal(first.histories, second.histories, check_exact=True)
    for arm in first:
        for pair in zip(first[arm], second[arm], strict=True):
            assert_same_run(*pair)


@pytest.fixture
def evolved(monkeypatch):
    """Gives the generations that runs have done since it was last called."""
    add, resume, counts = Progress.add, Progress.resume, []

    def counting(function, count):
        return lambda runs, *given: counts.append(count(*given).sum()) or function(runs, *given)

    monkeypatch.setattr(
        Progress, "add", counting(add, lambda rows, n, *_: n * rows.best_fitness.any())
    )
    monkeypatch.setattr(Progress, "resume", counting(resume, lambda saved, *_: -saved.generations))
    return lambda: sum(counts.pop() for _ in counts[:])


@pytest.fixture(scope="module")
def whole():
    return ne.sweep(rates(0.1, 0.2, 0.3), ROWS, 6, 3)


def test_a_checkpoint_computes_only_what_is_missing(whole, evolved, tmp_path):
    path = tmp_path / "c.npz"
    calls = [
        (rates(0.2), 4, [1], 4),
        (rates(0.2), 4, 3, 8),
        (rates(0.3, 0.2), 4, [2, 0], 8),
        (rates(0.1, 0.2, 0.3), 6, 3, 54 - 20),
        (rates(0.1, 0.2, 0.3), 6, 3, 0),
    ]
    for arms, generations, seeds, missing in calls:
        study = ne.sweep(arms, ROWS, generations, seeds, checkpoint=path)
        assert evolved() == missing
        assert list(study) == list(arms)
    assert_same_study(study, whole)
    assert_same_study(ne.load(path).select(list(whole), whole.seeds), whole)
    assert len(list((tmp_path / "c.npz.runs").iterdir())) == 9


def test_what_a_call_leaves_out_stays_in_the_file(whole, evolved, tmp_path):
    path = tmp_path / "c.npz"
    first = ne.sweep(rates(0.1, 0.2), ROWS, 4, 2, checkpoint=path)
    ne.sweep(rates(0.2, 0.3), ROWS, 6, [1, 2], checkpoint=path)
    saved = ne.load(path)
    assert not saved.interrupted
    assert saved.table[["mutation_rate", "seed", "generations"]].to_numpy().tolist() == [
        *([0.1, 0, 4], [0.1, 1, 4]),
        *([0.2, 0, 4], [0.2, 1, 6], [0.2, 2, 6]),
        *([0.3, 1, 6], [0.3, 2, 6]),
    ]
    assert_same_run(saved["mutation_rate=0.2"][0], first["mutation_rate=0.2"][0])
    assert saved["mutation_rate=0.3"][0] is None
    # The run that was left shorter than the others of its arm is in no mean with them.
    assert saved.summary()["mean"].iloc[1] == whole.table.best_fitness[4:6].mean()
    evolved()
    assert_same_study(ne.sweep(whole.arms, ROWS, 6, 3, checkpoint=path), whole)
    assert evolved() == 54 - 36


def test_runs_that_stopped_early_count_with_the_longer_ones(tmp_path):
    options = {"patience": 2, "checkpoint": tmp_path / "c.npz"}
    first = ne.sweep(GASP, ROWS, 5, 6, **options)
    assert set(first.table.stop_reason) == {"patience", "generations"}
    longer = ne.sweep(GASP, ROWS, 30, 6, **options)
    assert_same_study(longer, ne.sweep(GASP, ROWS, 30, 6, patience=2))
    assert longer.summary().runs.item() == 6
    patient = ne.sweep(GASP, ROWS, 30, 6, **options | {"patience": 5})
    assert_same_study(patient, ne.sweep(GASP, ROWS, 30, 6, patience=5))


def test_extending_some_seeds_favours_no_lucky_run(tmp_path):
    target = ne.sweep(GASP, ROWS, 3, 8).table.best_fitness.median()
    options = {"target_fitness": target, "checkpoint": tmp_path / "c.npz"}
    first = ne.sweep(GASP, ROWS, 3, 8, **options)
    assert first.table.solved[2:].any()
    some = ne.sweep(GASP, ROWS, 5, 2, **options)
    pd.testing.assert_frame_equal(ne.load(tmp_path / "c.npz").summary(), some.summary())


@pytest.mark.parametrize(
    ("lower", "harmless"),
    [({"patience": 1}, {"patience": 8}), ({"max_seconds": 1e-9}, {"max_seconds": 600})],
)
def test_a_limit_that_saved_runs_went_past_is_refused(lower, harmless, tmp_path):
    path = tmp_path / "c.npz"
    ne.sweep(GASP, ROWS, 8, 3, checkpoint=path)
    with pytest.raises(ValueError, match=f"went on past {next(iter(lower))}="):
        ne.sweep(GASP, ROWS, 8, 4, checkpoint=path, **lower)
    grown = ne.sweep(GASP, ROWS, 12, 4, checkpoint=path, **harmless)
    assert_same_study(grown, ne.sweep(GASP, ROWS, 12, 4, **harmless))


def test_populations_come_back_from_a_checkpoint(whole, evolved, tmp_path):
    for keep in (False, True, False):
        study = ne.sweep(whole.arms, ROWS, 6, 3, checkpoint=tmp_path / "c", keep_populations=keep)
        assert (study["mutation_rate=0.1"][0].genomes is not None) == keep
        assert_same_study(study, whole)
    assert evolved() == 54
    assert ne.load(tmp_path / "c")["mutation_rate=0.1"][0].genomes is not None


@pytest.mark.slow
def test_the_file_names_a_run_that_failed_while_its_winner_was_chosen(tmp_path):
    calls = itertools.count()

    def fitness(network, rng, generation):
        if next(calls) == 2 * GASP.population_size:
            raise RuntimeError("broke")
        return rng.normal()

    with pytest.warns(ne.EvolutionWarning, match="1 of 2 runs failed"):
        study = ne.sweep(
            GASP, ne.PythonObjective(fitness, 1, 1, 1), 2, 2, checkpoint=tmp_path / "c"
        )
    assert study.table.status.tolist() == ["failed", "finished"]
    pd.testing.assert_frame_equal(ne.load(tmp_path / "c").table, study.table)


def test_an_extension_that_breaks_off_is_not_taken_for_finished(tmp_path, monkeypatch, ctrl_c):
    options, advance = (
        {"checkpoint": tmp_path / "c.npz", "batch_size": 1, "devices": 1},
        RunBatch.advance,
    )

    def interrupted(batch, *limits):
        advance(batch, *limits)
        if batch.runs.finished:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.3)

    first = ne.sweep(rates(0.1, 0.2), ROWS, 4, 1, **options)
    with monkeypatch.context() as patch, pytest.warns(ne.EvolutionWarning, match="interrupted"):
        patch.setattr(RunBatch, "advance", interrupted)
        cut = ne.sweep(first.arms, ROWS, 6, 1, **options)
    for study in (cut, ne.load(tmp_path / "c.npz")):
        assert study.table.status.tolist() == ["finished", "interrupted"]
        assert study.summary().runs.tolist() == [1, 0]
    unextended = first.select(mutation_rate=0.2)
    assert_same_study(ne.sweep(unextended.arms, ROWS, 4, 1, **options), unextended)


def test_an_arm_is_found_under_its_old_name(evolved, tmp_path):
    path = tmp_path / "c.npz"
    ne.sweep(rates(0.1), ROWS, 4, 2, checkpoint=path)
    arms = ne.grid(GASP, mutation_rate=[0.1], kill_rate=[GASP.kill_rate, 0.2])
    for generations, missing in ((4, 8), (6, 8)):
        evolved()
        study = ne.sweep(arms, ROWS, generations, 2, checkpoint=path)
        assert evolved() == missing
    assert_same_study(study, ne.sweep(arms, ROWS, 6, 2))
    assert ne.sweep(rates(0.1), ROWS, 4, 2, checkpoint=path).table.generations.tolist() == [4, 4]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"arms": {"GASP": GASP.replace(kill_rate=0.1)}}, r"arms\.GASP\.kill_rate is 0.05 "),
        ({"problem": ne.Regression(ROWS.x, ROWS.y + 1e-9)}, r"problem\.y has other values"),
        ({"problem": ne.Regression(ROWS.x[:9], ROWS.y[:9])}, r"problem\.x is data of shape \(40"),
        ({"target_fitness": 1.0}, "target_fitness is inf"),
    ],
)
def test_a_refusal_names_the_setting(change, named, tmp_path):
    call, path = {"arms": GASP, "problem": ROWS, "generations": 2}, tmp_path / "c.npz"
    first = ne.sweep(**call, seeds=[0], checkpoint=path)
    before, other = path.read_bytes(), call | change | {"seeds": [1]}
    for refused in (lambda: ne.sweep(**other, checkpoint=path), lambda: first + ne.sweep(**other)):
        with pytest.raises(ValueError, match=named) as refusal:
            refused()
        assert "SHA" not in str(refusal.value)
    assert path.read_bytes() == before


def towards(goal):
    return ne.Objective(lambda net, key, g: -((net(jnp.ones(1))[0] - goal) ** 2), 1, 1)


@pytest.mark.slow
def test_other_code_is_neither_joined_nor_added_under_a_new_arm(tmp_path):
    path = tmp_path / "c.npz"
    first = ne.sweep(rates(0.1), towards(0.3), 2, 1, checkpoint=path)
    with pytest.raises(ValueError, match="the code in problem"):
        ne.sweep(rates(0.2), towards(0.4), 2, 1, checkpoint=path)
    same = ne.sweep(rates(0.2), towards(0.3), 2, 1, checkpoint=path)
    assert_same_study(first + same, ne.load(path))
    other = ne.sweep(rates(0.2), towards(0.4), 2, 1)
    with pytest.raises(ValueError, match="the code in problem"):
        first + other
    assert len(first.join(other, allow_code_change=True).table) == 2
    new = ne.sweep(rates(0.5), towards(0.4), 2, 1, checkpoint=path, allow_code_change=True)
    with pytest.raises(ValueError, match="the code in problem"):
        ne.sweep(
            new.arms | {"renamed": GASP.replace(mutation_rate=0.1)},
            towards(0.4),
            2,
            1,
            checkpoint=path,
        )
    with pytest.raises(ValueError, match="the code in problem"):
        ne.load(path).select(mutation_rate=0.1) + new


def test_parts_add_up_to_the_whole(whole, tmp_path):
    low, high = whole.select(mutation_rate=[0.1, 0.2]), whole.select(mutation_rate=0.1 + 0.2)
    assert list(high) == list(whole.select(algorithm="GASP", mutation_rate=np.float32(0.3)))
    assert_same_study(high + ne.sweep(rates(0.1 + 0.2), ROWS, 6, 1), high)
    assert_same_study(low + high + low, whole)
    whole.select(seeds=[0, 1]).save(tmp_path / "part.npz")
    assert_same_study(ne.load(tmp_path / "part.npz") + ne.sweep(whole.arms, ROWS, 6, [2]), whole)
    one = whole.select(arms="mutation_rate=0.2", seeds=2)
    assert one.table.best_fitness.tolist() == [whole.table.best_fitness[5]]
    assert len(one.runs.stacks) == 1
    assert (one + high).summary().runs.tolist() == [1, 3]


def test_runs_of_one_arm_must_have_had_the_same_limits(whole):
    with pytest.raises(ValueError, match=r"'mutation_rate=0\.1' had generations=4"):
        whole + ne.sweep(rates(0.1), ROWS, 4, [7])
    with pytest.raises(ValueError, match="patience=1"):
        whole + ne.sweep(rates(0.1), ROWS, 6, range(7, 11), patience=1)
    assert_same_study(whole + ne.sweep(rates(0.1), ROWS, 4, 2), whole)
    assert len((whole + ne.sweep(rates(0.4), ROWS, 4, 3)).table) == 12


@pytest.mark.parametrize(
    ("choice", "error", "message"),
    [
        ({"arms": ["NEAT"]}, KeyError, "no arm 'NEAT'"),
        ({"seeds": [0, 9]}, KeyError, "no seed 9"),
        ({"mutation_rate": 0.5}, ValueError, r"they have \[0.1, 0.2, 0.3\]"),
        ({"kil_rate": 0.1}, ValueError, "no arm has the setting 'kil_rate'; did you mean"),
        ({"seeds": []}, ValueError, "at least one"),
    ],
)
def test_a_part_that_is_not_there(whole, choice, error, message):
    with pytest.raises(error, match=message):
        whole.select(**choice)


def test_an_arms_results_act_as_a_list(whole):
    results = whole["mutation_rate=0.2"]
    assert [result.seed for result in results[::-1] + results] == [2, 1, 0, 0, 1, 2]
    assert results[-1] is results[2]
    with pytest.raises(IndexError):
        results[3]
    for twin in (pickle.loads(pickle.dumps(whole)), copy.deepcopy(whole)):
        assert_same_study(twin, whole)


def test_tables_have_each_metrics_final_value():
    study = ne.sweep(GASP, ROWS, 4, 2, record={"widest": lambda genomes: genomes.num_links.max()})
    last = study.histories[study.histories.generation == 4]
    for name in ("widest", "diversity", "mean_fitness", "mean_hidden"):
        assert study.table[f"final_{name}"].tolist() == last[name].tolist()


def test_a_running_sweep_can_be_watched(tmp_path):
    path, seen = tmp_path / "c.npz", {}

    class Watched(ne.Problem):
        arity, on_host, stationary = (1, 1), True, True

        def score(self, population, key, generation, state):
            table = ne.load(path).table
            seen[*table.status, *table.generations] = list(table)
            return np.asarray(population.genome.weights).sum(axis=(1, 2))

    options = {"checkpoint": path, "checkpoint_every": 2, "record": ["entropy"]}
    study = ne.sweep(GASP, Watched(), 5, 2, **options)
    assert list(seen) == [
        ("running", "not started", 0, 0),
        ("running", "not started", 2, 0),
        ("running", "not started", 4, 0),
        ("finished", "running", 5, 0),
        ("finished", "running", 5, 2),
        ("finished", "running", 5, 4),
    ]
    assert all(columns == list(study.table) for columns in seen.values())
