"""Depth against width at equal evaluations, and two spirals with refinement."""

import numpy as np
import study_tools as tools

import neuroevo_jax as ne


def spirals(turn):
    """Lang and Witbrock's 194 points or, with a `turn` of 0.5, the 192 halfway between them."""
    steps = np.arange(turn, 96.1)
    angle, radius = steps * np.pi / 16, 6.5 * (104 - steps) / 104
    one = radius[:, None] * np.column_stack([np.sin(angle), np.cos(angle)])
    return ne.Classification(np.vstack([one, -one]), np.repeat([0, 1], len(one)))


def refined_accuracies(study, arm, train, test):
    refined = (ne.refine(result, train, 3000, test=test, weight_decay=0.1) for result in study[arm])
    return np.array([1 - result.test_error for result in refined])


if __name__ == "__main__":
    arms = {
        f"{n} x {24 // n}": ne.AdaptiveGASP(max_layers=n, max_hidden=24 // n) for n in (1, 2, 3)
    }
    arms["3 x 14"] = ne.AdaptiveGASP(max_layers=3)
    rows = [ne.Regression(each.x, each.y) for each in ne.datasets.building()]
    building = ne.sweep(arms, rows[0], 300, test=rows[1])
    train, test = spirals(0), spirals(0.5)
    curled = ne.sweep(arms, train, 300, test=test)
    refined = {arm: refined_accuracies(curled, arm, train, test) for arm in arms}
    columns = {
        "Building: test MSE x 1000": tools.cells(building, "test_error", "1 x 24", 2, 1000),
        "Spirals: % wrong": tools.cells(curled, "test_error", "1 x 24", 1, 100),
        "Refined: median % wrong": {
            a: f"{100 - 100 * np.median(r):.1f}" for a, r in refined.items()
        },
        "At most 5%": {a: f"{(r >= 0.95).sum()} of {len(r)}" for a, r in refined.items()},
    }
    tools.print_table("Layers x nodes", columns)
