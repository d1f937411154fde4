"""What reproducing a paper gives."""

from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from neuroevo_jax.sweeps.study import Study


class Report(NamedTuple):
    """Our figures beside the paper's, further tables, and pictures; the last two by file name."""

    comparison: pd.DataFrame
    tables: dict[str, pd.DataFrame]
    figures: dict[str, Figure]


def new_figure(width: float, height: float, title: str) -> Figure:
    """A figure that needs no display."""
    figure = Figure((width, height), layout="constrained")
    figure.suptitle(title)
    return figure


def whole(study: Study) -> Study:
    """`study`, unless it was interrupted: a part of the runs would not be the experiment."""
    if study.interrupted:
        raise KeyboardInterrupt
    return study
