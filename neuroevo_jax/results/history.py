"""A run's raw records as tables. pandas is slow to import, so it loads when one is asked for."""

from typing import TYPE_CHECKING, Any

import numpy as np

from neuroevo_jax.results.records import COLUMNS, Records

if TYPE_CHECKING:
    import pandas as pd


def wide(values: np.ndarray) -> np.ndarray:
    """Numbers as tables hold them."""
    return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)


def table(records: Records) -> "pd.DataFrame":
    """A row for each generation."""
    import pandas as pd

    sizes = records.species_sizes
    known = vars(records) | {
        "generation": np.arange(1, records.num_generations + 1),
        "num_species": None if sizes is None else (sizes > 0).sum(axis=1),
    }
    columns: dict[str, Any] = {name: known[name] for name in COLUMNS if known[name] is not None}
    if records.solved is not None:
        columns["solved"] = records.solved
    columns |= {f"{name}_overflows": counts for name, counts in records.overflows.items()}
    for name, values in (records.observed | records.metrics | records.recorded).items():
        parts = values.reshape(len(values), -1).T
        columns |= {f"{name}_{i}" if values.ndim > 1 else name: p for i, p in enumerate(parts)}
    if records.by_width:
        # These species are few and fixed. NEAT makes hundreds: see `species_sizes`.
        ids = records.species_ids[0]
        columns |= {f"species_{i}": column for i, column in zip(ids, sizes.T, strict=True)}
    return pd.DataFrame({name: wide(values) for name, values in columns.items()})


def memberships(records: Records) -> "pd.DataFrame":
    """A row for each generation and species that had members."""
    import pandas as pd

    if records.species_sizes is None:
        return pd.DataFrame(columns=["generation", "id", "size"], dtype=np.int64)
    row, slot = np.nonzero(records.species_sizes)
    ids, sizes = records.species_ids[row, slot], records.species_sizes[row, slot]
    return pd.DataFrame({"generation": row + 1, "id": wide(ids), "size": wide(sizes)})


def species_sizes(records: Records) -> "pd.DataFrame":
    """Generations by species."""
    import pandas as pd

    rows = memberships(records)
    generations, row = np.unique(rows["generation"], return_inverse=True)
    ids, column = np.unique(rows["id"], return_inverse=True)
    # This table is nearly all zeros and can be huge, so it is made once and never copied.
    sizes = np.zeros((len(ids), len(generations)), np.int64)
    sizes[column, row] = rows["size"]
    index, columns = pd.Index(generations, name="generation"), pd.Index(ids, name="species")
    return pd.DataFrame(sizes.T, index, columns, copy=False)


def species(records: Records) -> "pd.DataFrame":
    """A row for each species. Its lifespan counts the generations in which it had members."""
    groups = memberships(records).groupby("id", as_index=False)
    return groups.agg(
        birth=("generation", "min"),
        last=("generation", "max"),
        lifespan=("size", "count"),
        max_size=("size", "max"),
        sizes=("size", list),
    )


def lineage(records: Records, generation: int, index: int) -> "pd.DataFrame":
    """A row for each generation: the ancestor, from parent to parent, of the genome at `index`."""
    import pandas as pd

    if (ancestry := records.ancestry) is None:
        raise ValueError("this run kept no line of descent; pass lineage=True")
    indices, mates = np.full(generation, -1), np.full(generation, -1)
    indices[-1] = index
    for row in range(generation - 1, 0, -1):
        indices[row - 1], mates[row] = ancestry.parents[row - 1, indices[row]]
        if indices[row - 1] < 0:  # the search began again
            break
    rows = np.flatnonzero(indices >= 0)
    indices, mates = indices[rows], mates[rows]
    parents = np.r_[-1, indices[:-1]]
    columns = {"generation": rows + 1, "index": indices, "parent": parents, "mate": mates}
    for name in ("fitness", "num_hidden", "num_links"):
        columns[name] = wide(getattr(ancestry, name)[rows, indices])
    return pd.DataFrame(columns)
