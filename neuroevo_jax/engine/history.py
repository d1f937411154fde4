"""A run's raw records as tables. pandas is slow to import, so it loads when one is asked for."""

from typing import TYPE_CHECKING

import numpy as np

from neuroevo_jax.engine.step import Records
from neuroevo_jax.genomes.base import Genome
from neuroevo_jax.genomes.matrix.genome import MatrixGenome

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    "generation",
    "best_fitness",
    "mean_fitness",
    "test_fitness",
    "diversity",
    "num_species",
    "best_hidden",
    "mean_hidden",
    "mean_links",
    "num_nonfinite",
)


def _wide(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)


def table(records: Records, genomes: Genome) -> "pd.DataFrame":
    """A row for each generation."""
    import pandas as pd

    sizes = records["species_sizes"]
    known = records | {
        "generation": np.arange(1, len(sizes) + 1),
        "num_species": (sizes > 0).sum(1),
    }
    columns = {name: known[name] for name in COLUMNS if name in known}
    columns |= {f"{name}_overflows": counts for name, counts in records["overflows"].items()}
    for name, values in (records["observed"] | records["recorded"]).items():
        parts = values.reshape(len(values), -1).T
        columns |= {f"{name}_{i}" if values.ndim > 1 else name: p for i, p in enumerate(parts)}
    if isinstance(genomes, MatrixGenome):
        # These species are few and fixed. NEAT makes hundreds: see `species_sizes`.
        ids = records["species_ids"][0]
        columns |= {f"species_{i}": column for i, column in zip(ids, sizes.T, strict=True)}
    return pd.DataFrame({name: _wide(values) for name, values in columns.items()})


def _memberships(records: Records) -> "pd.DataFrame":
    """A row for each generation and species that had members."""
    import pandas as pd

    row, slot = np.nonzero(records["species_sizes"])
    ids, sizes = records["species_ids"][row, slot], records["species_sizes"][row, slot]
    return pd.DataFrame({"generation": row + 1, "id": _wide(ids), "size": _wide(sizes)})


def species_sizes(records: Records) -> "pd.DataFrame":
    """Generations by species."""
    wide = _memberships(records).pivot(index="generation", columns="id", values="size")
    return wide.fillna(0).astype(np.int64).rename_axis(columns="species")


def species(records: Records) -> "pd.DataFrame":
    """A row for each species. Its lifespan counts the generations in which it had members."""
    groups = _memberships(records).groupby("id", as_index=False)
    return groups.agg(
        birth=("generation", "min"),
        last=("generation", "max"),
        lifespan=("size", "count"),
        max_size=("size", "max"),
        sizes=("size", list),
    )
