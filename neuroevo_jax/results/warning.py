"""The library's one kind of warning."""


class EvolutionWarning(UserWarning):
    """A run went on in spite of non-finite fitness, a full capacity, a strategy that broke down, a
    failed save or Ctrl-C; a refinement gained nothing; or a fit left something out, or is no
    better than a constant."""
