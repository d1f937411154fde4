"""Masks, warm-ups and sequences of different lengths, against each sequence on its own."""

import numpy as np
import pytest

import neuroevo_jax as ne
from support import graph_outputs, random_graphs

RANDOM = np.random.default_rng(0)
GENOME = random_graphs(0, 1, 3, 3, recurrent=True)[0]
X = [RANDOM.normal(size=(steps, 3)) for steps in (5, 3, 7, 4)]
Y = [RANDOM.normal(size=(len(x), 2)) for x in X]
MASK = [np.arange(len(x)) % 3 != 1 for x in X]
OUTPUTS = [graph_outputs(GENOME, x) for x in X]


def assert_mean_loss(problem, wanted):
    for each in (problem, problem.replace()):
        assert -ne.evaluate(GENOME, each) == pytest.approx(wanted, rel=1e-4)


def test_only_the_targets_that_count_make_the_loss():
    y = [np.where(mask[:, None], own, np.nan) for own, mask in zip(Y, MASK, strict=True)]
    rows = ne.Regression(X, y, mask=MASK, warmup=1, weights=[1, 2, 0.5, 1])
    shares = [w * m * (np.arange(len(m)) > 0) for w, m in zip(rows.weights, MASK, strict=True)]
    losses = ((np.vstack(OUTPUTS) - np.vstack(Y)) ** 2).mean(axis=1)
    wanted = np.average(losses, weights=np.concatenate(shares))
    assert_mean_loss(rows, wanted)
    assert rows.error(ne.Model(GENOME)) == pytest.approx(wanted)
    scaling = rows.fit_scaling()
    inputs = np.average(np.vstack(X), axis=0, weights=rows.weights.repeat([5, 3, 7, 4]))
    np.testing.assert_allclose(scaling.inputs.offset, inputs)
    targets = np.average(np.vstack(Y), axis=0, weights=np.concatenate(shares))
    np.testing.assert_allclose(scaling.outputs.offset, targets)

    ax = ne.plot.sequence(ne.Model(GENOME), rows, 1)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), OUTPUTS[1][:, 0], atol=1e-6)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), [[2, Y[1][2, 0]]])


def test_one_target_for_a_sequence_is_for_its_own_last_step():
    last = np.array([own[-1] for own in OUTPUTS])
    assert_mean_loss(ne.Regression(X, np.ones((4, 1, 2))), ((last - 1) ** 2).mean())
    rows, right = ne.Classification(X, list("abba")), [0, 1, 1, 0]
    assert_mean_loss(rows, (np.logaddexp(*last.T) - last[np.arange(4), right]).mean())
    assert rows.error(ne.Model(GENOME)) == (last.argmax(axis=1) != right).mean()


def test_labels_that_do_not_count_may_be_missing():
    labels = [
        np.where(m, np.where(y[:, 0] > 0, "b", "a"), None) for y, m in zip(Y, MASK, strict=True)
    ]
    rows, counts = ne.Classification(X, labels, mask=MASK), np.concatenate(MASK)
    assert rows.classes == ("a", "b")
    is_wrong = np.vstack(OUTPUTS).argmax(axis=1) != (np.vstack(Y)[:, 0] > 0)
    assert rows.error(ne.Model(GENOME)) == pytest.approx(is_wrong[counts].mean())


def test_targets_stay_as_given_so_that_others_can_count_later():
    wanted = ((np.vstack(OUTPUTS) - np.vstack(Y)) ** 2).mean()
    assert_mean_loss(ne.Regression(X, Y, warmup=2, mask=MASK).replace(warmup=0, mask=None), wanted)
    assert_mean_loss(ne.Regression(X, np.ones((4, 1, 2))).replace(y=Y), wanted)
    rows = ne.Classification(X[0], list("aabcb"), warmup=2)
    assert (rows.classes, rows.replace(warmup=0).classes) == (("b", "c"), ("a", "b", "c"))
    with pytest.raises(ValueError, match="no memory"):
        ne.evaluate(random_graphs(0, 1, 3, 3), ne.Regression(X, np.ones((4, 1, 2))))


def test_padding_by_hand_and_plain_rows():
    x, y = np.full((2, 6, 3), np.nan), np.full((2, 6, 2), np.nan)
    x[0, :5], x[1, :3], y[0, :5], y[1, :3] = *X[:2], *Y[:2]
    wanted = ((np.vstack(OUTPUTS[:2]) - np.vstack(Y[:2])) ** 2).mean()
    assert ne.Regression(x, y, lengths=[5, 3]).error(ne.Model(GENOME)) == pytest.approx(wanted)
    assert_mean_loss(ne.Regression(X[2], Y[2], warmup=4), ((OUTPUTS[2] - Y[2])[4:] ** 2).mean())


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        (Y, {"warmup": 7}, "no target counts"),
        (np.ones((4, 30)), {}, "x has 7 steps but y has 30"),
        (Y, {"mask": True}, "targets' shape"),
        (Y, {"lengths": [7] * 4}, "from 1 to its steps"),
        (Y[::-1], {}, "sequence 0 has 5 steps in x and 4 in y"),
        (Y, {"mask": [2 * each for each in MASK]}, "True or False"),
        ([np.nan * each for each in Y], {"mask": MASK}, "NaN at sequence 0, step 0"),
    ],
)
def test_what_does_not_fit_is_refused(y, settings, message):
    with pytest.raises(ValueError, match=message):
        ne.Regression(X, y, **settings)
