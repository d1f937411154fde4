"""The algorithms that each paper compares. Every setting is spelled out, so defaults can move."""

from typing import Any

from neuroevo_jax.algorithms import GASP, SGA


def gasp_arms() -> dict[str, Any]:
    """ "GASP" and "SGA" as in Foo, Goh and Li."""
    shared: dict[str, Any] = {
        "population_size": 100,
        "min_hidden": 1,
        "max_hidden": 14,
        "initial_link_rate": 0.5,
        "crossover_rate": 0.9,
        "mutation_rate": 0.015,
        "enable_rate": 0.01,
        "disable_rate": 0.0,
        "kill_rate": 0.05,
        "selection_pressure": 1.5,
    }
    return {"GASP": GASP(**shared, interspecies_rate=0.01), "SGA": SGA(**shared)}
