"""The algorithms that each paper compares. Every setting is spelled out, so defaults can move."""

from typing import Any

from neuroevo_jax.algorithms import GASP, NEAT, SGA, DynNEAT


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


def dynneat_arms() -> dict[str, Any]:
    """The arms "GA", "NEAT" and "DynNEAT" of Krčah, with our readings of what he leaves open."""
    shared: dict[str, Any] = {
        "population_size": 300,
        "hidden_activation": "steep_sigmoid",
        "output_activation": "steep_tanh",
        "max_hidden": 64,
        "max_links": 192,
        "initial_hidden": 0,
        "initial_deviation": 1.0,
        "scale_by_inputs": False,
        "mutation_rate": 0.8,
        "weight_rate": 1.0,
        "weight_step": 0.25,
        "step_spread": 0.0,
        "redraw_rate": 0.01,
        "max_weight": 8.0,
        "add_node_rate": 0.02,
        "beside_rate": 0.0,
        "delete_node_rate": 0.0,
        "delete_link_rate": 0.0,
        "difference_rate": 0.0,
        "donor_rate": 0.15,
        "donor_age": 0,
        "min_threshold": 0.0,
        "sizing": "mean",
        "max_stagnation": None,
        "restart_after": None,
        "bias_deviation": 0.0,
        "add_link_rate": 0.1,
        "link_deviation": 1.0,
        "enable_rate": 0.0,
        "disable_rate": 0.0,
        "crossover_rate": 0.75,
        "inherit_disabled_rate": 1.0,
        "survival_rate": 0.2,
        "num_elites": 1,
        "threshold": 3.0,
        "target_species": 10,
        "threshold_step": 0.05,
        "weight_coefficient": 2.0,
        "max_species": 96,
        "min_species_size": 0,
        "raw_fitness": True,
        "rounding": "largest_remainder",
    }
    return {
        "GA": NEAT(**shared, speciation=False),
        "NEAT": NEAT(**shared),
        "DynNEAT": DynNEAT(**shared, window=5),
    }
