"""What the studies share: their table format and where their pictures go."""

from pathlib import Path

from matplotlib.figure import Figure

from neuroevo_jax.cli.output import write_figure


def cells(study, column, baseline, digits, scale=1):
    """Each arm's mean and 95% half-interval, starred if it differs from `baseline` (Holm, 5%)."""
    summary = study.summary(column)
    p_values = study.compare(column, baseline).set_index("arm").p_holm
    return {
        arm: f"{scale * row['mean']:.{digits}f} ± {scale * (row.high - row['mean']):.{digits}f}"
        + "*" * bool(p_values.get(arm, 1) < 0.05)
        for arm, row in summary.iterrows()
    }


def print_table(corner, columns):
    """Markdown, from a dict of `cells` by heading."""
    print(f"| {corner} | {' | '.join(columns)} |\n{'|---' * (1 + len(columns))}|")
    for arm in next(iter(columns.values())):
        print(f"| {arm} | {' | '.join(column[arm] for column in columns.values())} |")


def panels(number):
    return Figure((3.6 * number + 1, 3.4), layout="constrained").subplots(1, number)


def save(axes, name):
    write_figure(axes[0].figure, Path("results", name))
    print(f"Wrote results/{name}")
