"""The games by which the winner of self-play is chosen."""

from typing import Any

from neuroevo_jax.core.pytree import Pytree


class Tournament(Pytree, tag="tournament"):
    """The hall of fame and the best of the last generation, which have all played each other.

    Attributes:
        models: Those, from the earliest to the latest.
        generations: The generation that each is from.
        scores: [models, models], the mean score of each row's model against each column's.
        standings: Each one's mean score against all those, and against strangers if the match has
            any. The highest wins.
    """

    models: Any
    generations: Any
    scores: Any
    standings: Any
