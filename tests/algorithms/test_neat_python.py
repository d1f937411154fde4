"""Config files of neat-python, as people keep them."""

import jax
import numpy as np
import pytest

import neuroevo_jax as ne
from neuroevo_jax.algorithms import neat_python
from neuroevo_jax.genomes.activations import function_of

CONFIG = """\
# 100% our own
[NEAT]
pop_size = 40  # small
fitness_threshold = 3.9

[DefaultGenome]
feed_forward = no
activation_default = tanh
activation_options = relu tanh
    mine
activation_mutate_rate = 0.1
aggregation_default = sum
aggregation_options = sum max
aggregation_mutate_rate = 0.0
weight_init_stdev: 0.7
Weight_Mutate_Rate = 0.6
weight_replace_rate = 0.2
weight_mutate_power = 0.4
node_add_prob = 0.4
node_delete_prob = 0
conn_add_prob = 0.5
conn_delete_prob = 0.3
response_mutate_rate = 0.1

[DefaultReproduction]
elitism = 3
"""


def read(folder, text=CONFIG, **options):
    (folder / "config").write_text(text, **options)
    with pytest.warns(UserWarning, match="no counterpart") as caught:
        return ne.NEAT.from_neat_python(folder / "config"), str(caught[0].message)


def test_each_setting_is_taken_or_reported(tmp_path):
    found, report = read(tmp_path)
    assert (found.population_size, found.num_elites, found.recurrent) == (40, 3, True)
    assert (found.weight_rate, found.redraw_rate) == pytest.approx((0.8, 0.25))
    assert (found.weight_step, found.initial_deviation, found.aggregation) == (0.4, 0.7, "sum")
    assert tuple(map(str, found.hidden_activation)) == ("neat_tanh", "relu")
    reported = [line.split()[0].strip(":") for line in report.splitlines()[1:]]
    assert reported == [
        "activation_options",
        "activation_default",
        "node_delete_prob",
        "fitness_threshold",
        "response_mutate_rate",
    ]
    assert read(tmp_path, CONFIG + "[A]\npath = a\n[B]\npath = b")[0] == found
    assert read(tmp_path, encoding="utf-8-sig", newline="\r\n") == (found, report)


def test_activations_have_neat_pythons_gains():
    theirs = pytest.importorskip("neat.activations").ActivationFunctionSet().functions
    z = np.r_[np.linspace(-4, 4, 41), -20, 20]
    for name in neat_python._ACTIVATIONS:
        with jax.enable_x64(True):
            ours = function_of(neat_python._activation(name))(z)
        np.testing.assert_allclose(ours, list(map(theirs[name], z.tolist())), 1e-6, 1e-12)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pop_size = 40", "", "lacks pop_size"),
        ("= 40", "= many", "pop_size = many"),
        ("default = tanh", "default = mine", "activation 'mine'"),
        ("[NEAT]", "", "cannot read .*config"),
        ("add_prob = 0.4", "add_prob = 4", "config cannot be used"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, old, new, message):
    (tmp_path / "config").write_text(CONFIG.replace(old, new))
    with pytest.raises(ValueError, match=message):
        ne.NEAT.from_neat_python(tmp_path / "config")


@pytest.mark.slow
def test_a_long_run_reaches_no_capacity(tmp_path):
    result = ne.run(
        read(tmp_path)[0], ne.Regression([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]), 1000
    )
    assert not result.history.filter(like="overflows").any(axis=None)
