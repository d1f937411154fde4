"""What a run of MAP-Elites has found."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from neuroevo_jax.algorithms.repertoire.cells import grid_centres
from neuroevo_jax.algorithms.repertoire.elites import Bounds, Elites
from neuroevo_jax.core.arrays import as_numbers
from neuroevo_jax.core.pytree import take
from neuroevo_jax.models.model import Model
from neuroevo_jax.models.scaling import Scaling
from neuroevo_jax.models.schema import Schema

if TYPE_CHECKING:
    import pandas as pd


def qd_score(fitness: np.ndarray, floor: Any) -> Any:
    """The sum over the last axis of the fitness above the floor."""
    return np.maximum(fitness.astype(np.float64) - floor, 0).sum(axis=-1)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Repertoire:
    """The fittest network for each kind of behaviour. Arrays have a row for each filled cell."""

    _elites: Elites
    _scaling: Scaling
    _schema: Schema

    @functools.cached_property
    def cells(self) -> np.ndarray:
        """The numbers of the filled cells. A grid counts them with its last axis fastest."""
        return np.flatnonzero(np.isfinite(self._elites.fitness))

    def __len__(self) -> int:
        return len(self.cells)

    @functools.cached_property
    def models(self) -> Model:
        """The elites, as a population. Each can be called, saved and exported."""
        if self._elites.genomes is None:
            raise ValueError("this result kept no models; a sweep needs keep_populations=True")
        genomes = take(self._elites.genomes, self.cells)
        return jax.device_put(Model(genomes, self._scaling, self._schema))

    @property
    def fitness(self) -> np.ndarray:
        """Their fitness. Unless that is fixed, it was measured again after the run."""
        return self._elites.fitness[self.cells]

    @property
    def behaviour(self) -> np.ndarray:
        """The behaviour [elites, numbers] with which each won its cell."""
        return self._elites.behaviour[self.cells]

    @property
    def bounds(self) -> Bounds:
        """The pair (low, high) for each number of a behaviour."""
        return self._elites.bounds

    @property
    def grid(self) -> tuple[int, ...] | None:
        """The steps along each of those, or None for a Voronoi tessellation."""
        return self._elites.shape if self._elites.centres is None else None

    @property
    def centres(self) -> np.ndarray:
        """The centres [cells, numbers] of all cells, the empty ones too."""
        (low, high), inside = np.array(self.bounds).T, self._elites.centres
        if inside is None:
            inside = grid_centres(np.arange(len(self._elites.fitness)), self._elites.shape)
        return low + inside * (high - low)

    @property
    def coverage(self) -> float:
        """The share of the cells that are filled."""
        return len(self) / len(self._elites.fitness)

    @property
    def floor(self) -> float:
        """The fitness from which `qd_score` is measured."""
        return float(self._elites.floor)

    @property
    def qd_score(self) -> float:
        """The sum of the elites' fitness above `floor`."""
        return float(qd_score(self.fitness, self.floor))

    def nearest(self, behaviour: Any) -> Model:
        """The elite whose behaviour is most like this one, with the bounds scaled to one size."""
        wanted = np.ravel(as_numbers("behaviour", behaviour))
        if wanted.shape != (len(self.bounds),) or not np.isfinite(wanted).all():
            raise ValueError(f"behaviour must be {len(self.bounds)} numbers, got {behaviour!r}")
        if not len(self):
            raise ValueError("no cell is filled yet; run more generations")
        gaps = (self.behaviour - wanted) / np.ptp(self.bounds, axis=1)
        return self.models[int(np.linalg.norm(gaps, axis=1).argmin())]

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each elite: its `cell`, `fitness`, `behaviour_0`, `behaviour_1` and so on."""
        import pandas as pd

        behaviour = {f"behaviour_{axis}": values for axis, values in enumerate(self.behaviour.T)}
        return pd.DataFrame({"cell": self.cells, "fitness": self.fitness} | behaviour)

    def __repr__(self) -> str:
        return (
            f"{len(self):,} of {len(self._elites.fitness):,} cells, QD score {self.qd_score:.6g} "
            f"above {self.floor:.6g}"
        )
