"""NEAT's settings from a config file of neat-python. docs/neat_python.md has the table."""

import configparser
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from neuroevo_jax.files.paths import PathLike, as_path
from neuroevo_jax.genomes.expression import Expression
from neuroevo_jax.kernels.layouts import AGGREGATIONS

# Its nodes have gains of their own.
_ACTIVATIONS: dict[str, Any] = {
    **{name: name for name in ("identity", "relu", "abs")},
    "sigmoid": lambda z: jax.nn.sigmoid(5 * z),
    "tanh": lambda z: jnp.tanh(2.5 * z),
    "sin": lambda z: jnp.sin(jnp.clip(5 * z, -60, 60)),
    "gauss": lambda z: jnp.exp(-5 * z * z),
    "elu": jax.nn.elu,
    "lelu": lambda z: jnp.where(z > 0, z, 0.005 * z),
    "selu": jax.nn.selu,
    "softplus": lambda z: 0.2 * jnp.log(1 + jnp.exp(jnp.clip(5 * z, -60, 60))),
    "clamped": lambda z: jnp.clip(z, -1, 1),
    "inv": lambda z: jnp.where(z == 0, 0.0, 1 / z),
    "log": lambda z: jnp.log(jnp.maximum(z, 1e-7)),
    "exp": lambda z: jnp.exp(jnp.clip(z, -60, 60)),
    "hat": lambda z: jnp.maximum(1 - abs(z), 0),
    "square": lambda z: z * z,
    "cube": lambda z: z * z * z,
}
# Our chance of a deletion grows with the genome. It equals theirs at this size.
_USUAL_NODES, _USUAL_LINKS = 8, 24
_MAX_SPECIES, _MAX_FIRST_NODES = 512, 64
_ADVICE = {
    "fitness_threshold": "pass target_fitness to ne.run",
    "seed": "pass seed to ne.run",
    "num_inputs": "the problem gives it",
    "num_outputs": "the problem gives it",
    "compatibility_threshold": "the threshold steers itself to target_species",
    "initial_connection": "first genomes are fully linked",
}
_WEIGHTY = (
    "fitness_threshold",
    "bias_mutate",
    "bias_replace",
    "compatibility",
    "species",
)  # go first
_NEEDED = object()


class _Config:
    """A file's settings by name, whichever section they are in. Each is taken out as it is read."""

    def __init__(self, path: PathLike) -> None:
        parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
        try:
            parser.read_string(as_path(path).read_text("utf-8-sig"), str(path))
        except (configparser.Error, UnicodeError) as error:
            raise ValueError(f"cannot read {path} as a UTF-8 config file: {error}") from None
        self.path, self.left, self.notes = path, dict[str, str](), list[str]()
        self._twice = set[str]()
        for name, text in (item for each in parser.sections() for item in parser.items(each)):
            if self.left.setdefault(name, text) != text:
                self._twice.add(name)

    def take(self, name: str, convert: Callable[[str], Any] = float, default: Any = _NEEDED) -> Any:
        if name in self._twice:
            raise ValueError(f"{self.path} has two values of {name}, in different sections")
        if name not in self.left and default is _NEEDED:
            raise ValueError(f"{self.path} lacks {name}, which neat-python's config files have")
        try:
            return convert(text := self.left.pop(name)) if name in self.left else default
        except (ValueError, KeyError):
            raise ValueError(f"{self.path} has {name} = {text}, which is no such value") from None

    def options(self, kind: str, known: Any) -> tuple[list[str], float]:
        """The activations or aggregations that nodes can come to have, the default first."""
        default = self.take(f"{kind}_default", str)
        rate = self.take(f"{kind}_mutate_rate", default=0)
        listed = self.take(f"{kind}_options", str.split, [default])
        is_random = default.lower() in ("random", "none")
        used = list(dict.fromkeys(listed if is_random else [default, *(listed if rate else ())]))
        if is_random:
            used.sort(key=lambda name: name not in known)
        if not used or used[0] not in known:
            raise ValueError(
                f"{self.path} has the {kind} {' '.join(used[:1])!r}, and we have {', '.join(known)}"
            )
        self.notes += [f"{kind}_options: {name}" for name in used if name not in known]
        return [name for name in used if name in known], rate

    def deletion(self, name: str, addition: float, usual_size: int) -> float:
        """Our rate for each node or link. It must keep up with additions, or slots run out."""
        if (chance := self.take(name)) < addition / 2:
            self.notes.append(
                f"{name} = {chance:g} (raised to {addition / 2:g}, to bound the size)"
            )
        return max(chance, addition / 2) / usual_size


def _activation(name: str) -> Any:
    function = _ACTIVATIONS[name]
    return function if name == function else Expression.of(function).replace(name=f"neat_{name}")


def _truth(text: str) -> bool:
    return configparser.ConfigParser.BOOLEAN_STATES[text.lower()]


def _operators(config: _Config) -> dict[str, Any]:
    activations, activation_rate = config.options("activation", _ACTIVATIONS)
    aggregations, aggregation_rate = config.options("aggregation", AGGREGATIONS)
    if aggregations[0] != "sum":
        config.notes.append(f"aggregation_default = {aggregations[0]} (outputs always sum)")
    if len(activations) > 16:
        config.notes += [f"activation_options: {name} (16 at most)" for name in activations[16:]]
    if (num_hidden := config.take("num_hidden", int, 0)) > _MAX_FIRST_NODES:
        config.notes.append(
            f"num_hidden = {num_hidden} (first genomes have {_MAX_FIRST_NODES} at most)"
        )
    if len(activations) > 1:
        config.notes.append(
            f"activation_default (first nodes and outputs have {activations[0]}; new nodes any)"
        )
    if len(aggregations) > 1:
        config.notes.append("aggregation_default (hidden nodes begin with any of the options)")
    moves, redraws = config.take("weight_mutate_rate"), config.take("weight_replace_rate")
    changes, deviation = min(1, moves + redraws), config.take("weight_init_stdev")
    add_node, add_link = config.take("node_add_prob"), config.take("conn_add_prob")
    toggles = config.take("enabled_mutate_rate", default=0) / 2  # it draws the flag anew
    return {
        "recurrent": not config.take("feed_forward", _truth),
        "hidden_activation": tuple(map(_activation, activations[:16])),
        "output_activation": _activation(activations[0]),
        "activation_rate": activation_rate,
        "aggregation": tuple(aggregations),
        "aggregation_rate": aggregation_rate,
        "initial_hidden": min(num_hidden, _MAX_FIRST_NODES),
        "scale_by_inputs": False,
        **dict.fromkeys(("initial_deviation", "output_deviation", "link_deviation"), deviation),
        "bias_deviation": config.take("bias_init_stdev", default=deviation),
        "weight_rate": changes,
        "redraw_rate": (changes - min(moves, 1)) / changes if changes else 0,
        "weight_step": config.take("weight_mutate_power"),
        "step_spread": 0,
        "max_weight": config.take("weight_max_value", default=30),
        "add_node_rate": add_node,
        "add_link_rate": add_link,
        "delete_node_rate": config.deletion("node_delete_prob", add_node, _USUAL_NODES),
        "delete_link_rate": config.deletion("conn_delete_prob", add_link, _USUAL_LINKS),
        "enable_rate": toggles + config.take("enabled_rate_to_true_add", default=0) / 2,
        "disable_rate": toggles + config.take("enabled_rate_to_false_add", default=0) / 2,
    }


def read(path: PathLike, population_size: Any = None) -> tuple[dict[str, Any], list[str]]:
    """NEAT's settings, and a line for each of the file's that has no counterpart."""
    config = _Config(path)
    size = config.take("pop_size", int)
    settings = _operators(config) | {
        "population_size": size,
        "max_species": min(max(population_size or size, 1), _MAX_SPECIES),
        "num_elites": config.take("elitism", int, 0),
        "survival_rate": config.take("survival_threshold", default=0.2),
        "min_species_size": config.take("min_species_size", int, 1),
        "max_stagnation": config.take("max_stagnation", int, 15),
    }
    unread = [
        f"{name} = {text}" + (f" ({_ADVICE[name]})" if name in _ADVICE else "")
        for name, text in sorted(
            config.left.items(), key=lambda item: not item[0].startswith(_WEIGHTY)
        )
    ]
    return settings, config.notes + unread
