"""Code that no trace shows, or that a newer release traces, is compared by its source."""

import functools

import pytest

import neuroevo_jax as ne
from neuroevo_jax.loop.resume import code_check
from support import assert_same_run, python

pytestmark = pytest.mark.slow

SCRIPT = """
import jax, jax.numpy as jnp, numpy as np
import neuroevo_jax as ne

GOAL, calls, own_rng = 1.0, 0, np.random.default_rng()
PLACES = {"north": 0.1, "south": 0.27, "east": 0.33, "west": 0.49, "up": 0.51, "down": 0.63}
NAMES = set(PLACES)

def unseeded(network, rng, generation):
    global calls
    calls += 1
    return -abs(network(np.ones(1))[0] - GOAL) + 5 * own_rng.normal()

def held_out(network, rng, generation):
    return float(network(np.full(1, 2.0))[0])

def over_a_set(network, key, generation):
    return sum(-((network(jnp.full(1, PLACES[name]))[0] - GOAL) ** 2) for name in NAMES)

def shake(key, genome):
    return genome.replace(weights=genome.weights * jax.random.uniform(key, (), maxval=2.5))

GASP, FIXED = ne.GASP(population_size=31), ne.Objective(over_a_set, 1, 1)
HELD_OUT = ne.PythonObjective(held_out, 1, 1, workers=1)
CALLS = {
    "unseeded": dict(algorithm=GASP, problem=ne.PythonObjective(unseeded, 1, 1, workers=1)),
    "tested": dict(algorithm=GASP, problem=FIXED, test=HELD_OUT),
    "set": dict(algorithm=GASP, problem=FIXED),
    "mutated": dict(algorithm=GASP.replace(mutate_fn=shake), problem=FIXED),
}
"""


def call(name, old="", new=""):
    """`ne.run` with arguments from a new execution of SCRIPT with an edit."""
    assert not old or SCRIPT.count(old) == 1
    names = {"__name__": "experiment"}
    exec(SCRIPT.replace(old, new), names)
    return functools.partial(ne.run, **names["CALLS"][name])


@pytest.mark.parametrize("is_upgraded", [False, True])
@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("unseeded", "= 1.0, 0", "= -1.0, 0", "problem"),
        ("tested", "2.0", "3.0", "test"),
        ("mutated", "2.5", "2.6", "algorithm"),
    ],
)
def test_only_an_edit_is_refused(tmp_path, monkeypatch, name, old, new, cause, is_upgraded):
    path = tmp_path / "run.npz"
    call(name)(generations=2, checkpoint=path)
    if is_upgraded:
        monkeypatch.setattr(code_check, "_library", lambda: "newer")
    assert call(name)(generations=3, checkpoint=path).num_generations == 3
    edited = functools.partial(call(name, old, new), generations=4, checkpoint=path)
    with pytest.raises(ValueError, match=f"the code in {cause}.*allow_code_change=True"):
        edited()
    assert ne.load(path).num_generations == 3
    assert edited(allow_code_change=True).num_generations == 4
    assert edited(generations=5).num_generations == 5


def test_a_simulator_that_counts_its_calls_goes_on_here_and_in_a_new_process(tmp_path):
    run = functools.partial(call("unseeded"), checkpoint=tmp_path / "run.npz")
    assert [run(generations=number).num_generations for number in (1, 2, 3)] == [1, 2, 3]
    assert call("unseeded")(generations=4, checkpoint=tmp_path / "run.npz").num_generations == 4


def test_a_sweep_may_go_on_with_edited_code(tmp_path):
    def sweep(generations, *edit, **options):
        algorithm, problem = call("set", *edit).keywords.values()
        return ne.sweep(
            algorithm, problem, generations, 2, checkpoint=tmp_path / "s.npz", **options
        )

    sweep(2)
    with pytest.raises(ValueError, match="allow_code_change=True"):
        sweep(3, "0.27", "0.9")
    assert set(sweep(3, "0.27", "0.9", allow_code_change=True).table.generations) == {3}


def test_an_edit_that_changes_no_score_goes_on(tmp_path):
    path = tmp_path / "run.npz"
    call("tested")(generations=2, checkpoint=path)
    edited = call("tested", "np.full(1, 2.0)", "np.array([2.0])")
    assert_same_run(edited(generations=4, checkpoint=path), call("tested")(generations=4))


def test_a_sum_over_a_set_of_strings_goes_on_in_other_processes(tmp_path):
    source = "from loop.test_code_check import call; import sys\n"
    source += "call('set')(generations=int(sys.argv[1]), checkpoint=sys.argv[2])"
    for number in (1, 2, 3):
        python(source, number, tmp_path / "run.npz", PYTHONHASHSEED=str(number))
    assert ne.load(tmp_path / "run.npz").num_generations == 3
