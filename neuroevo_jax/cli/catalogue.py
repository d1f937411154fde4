"""The algorithms and problems that the command knows by name."""

import importlib.util
import json
import re
from typing import Any

import neuroevo_jax as ne
from neuroevo_jax.core.words import suggestion

ALGORITHMS = {
    "adaptive-gasp": "AdaptiveGASP",
    "gasp": "GASP",
    "sga": "SGA",
    "neat": "NEAT",
    "dynneat": "DynNEAT",
    "sharing": "FitnessSharing",
    "crowding": "Crowding",
    "deterministic-crowding": "DeterministicCrowding",
    "probabilistic-crowding": "ProbabilisticCrowding",
    "species-conservation": "SpeciesConservation",
    "dynamic-sharing": "DynamicSharing",
    "species-de": "SpeciesDE",
    "hyperneat": "HyperNEAT",
    "strategy": "Strategy",
}
WRAPPERS = {
    "islands": "Islands",
    "pareto": "Pareto",
    "novelty": "Novelty",
    "map-elites": "MapElites",
}
PROBLEMS = (
    "simulated-building",
    "building",
    "static",
    "slow",
    "rapid",
    "moving-peaks",
    "xor",
    "boxes",
    "maze",
    "arm",
    "tic-tac-toe",
    "double-pole",
    "double-pole-no-velocities",
    "a name in gymnax (CartPole-v1) or in Gymnasium (LunarLander-v3, gymnasium:CartPole-v1)",
)


def _unknown(kind: str, name: str, known: Any) -> ValueError:
    return ValueError(f"unknown {kind} {name!r}; {suggestion(name, known)}")


def parse_value(text: str) -> Any:
    """A number, true, false, none or JSON as such; a tuple if it has commas; or text."""
    if "," in text and not text.lstrip().startswith(("{", "[")):
        return tuple(parse_value(part) for part in text.split(",") if part.strip())
    word = text.strip() if "{" in text else text.strip().lower()
    for convert in (int, float, json.loads):
        try:
            return convert("null" if word == "none" else word)
        except ValueError:
            continue
    return text.strip()


def parse_assignments(flag: str, assignments: list[str] | None) -> dict[str, str]:
    """`name=text` arguments by name."""
    parsed = {}
    for assignment in assignments or []:
        name, equals, text = assignment.partition("=")
        name = name.strip().replace("-", "_")
        if not equals or name in parsed:
            raise ValueError(f"{flag} takes NAME=VALUE, once for each name; got {assignment!r}")
        parsed[name] = text
    return parsed


def parse_list(text: str) -> list[Any]:
    """Values with commas between."""
    return [parse_value(value) for value in text.split(",")]


def parse_source(text: str) -> Any:
    """What a random search draws from: `uniform:LOW:HIGH`, `log-uniform:LOW:HIGH` or a list."""
    if ":" not in text:
        return parse_list(text)
    kind, *ends = text.split(":")
    ranges = {"uniform": ne.uniform, "log-uniform": ne.log_uniform}
    make = ranges.get(kind.strip().lower().replace("_", "-"))
    if make is None or len(ends) != 2:
        raise ValueError(f"a range is uniform:LOW:HIGH or log-uniform:LOW:HIGH; got {text!r}")
    return make(*map(parse_value, ends))


def _operators(name: Any) -> Any:
    if name not in ("matrix", "graph"):
        raise _unknown("operators", str(name), ("matrix", "graph"))
    return ne.MatrixOperators() if name == "matrix" else ne.GraphOperators()


def make_algorithm(name: str, paper: bool, assignments: list[str] | None, **flags: Any) -> Any:
    """The algorithm `name`, with its paper's settings if asked, then those of the flags."""
    from neuroevo_jax.sweeps.nested import with_settings

    *wrappers, name = (f"{name}:neat" if name.lower().split(":")[-1] in WRAPPERS else name).split(
        ":"
    )
    if name.lower() not in ALGORITHMS:
        raise _unknown("algorithm", name, [*ALGORITHMS, *WRAPPERS])
    title = ALGORITHMS[name.lower()]
    presets = ne.papers.gasp_arms() | ne.papers.dynneat_arms() if paper else {}
    if paper and title not in presets:
        raise ValueError(f"--paper has presets for the papers' algorithms, not for {name}")
    algorithm = presets[title] if paper else getattr(ne, title)()
    settings = {key: value for key, value in flags.items() if value is not None}
    settings |= {
        k: parse_value(text) for k, text in parse_assignments("--set", assignments).items()
    }
    if "operators" in settings:
        algorithm = algorithm.replace(operators=_operators(settings.pop("operators")))
    for wrapper in reversed(wrappers):
        if wrapper.lower() not in WRAPPERS:
            raise _unknown("wrapper", wrapper, WRAPPERS)
        algorithm = getattr(ne, WRAPPERS[wrapper.lower()])(algorithm)
    return with_settings(algorithm, settings)


def join_the_job() -> None:
    """Meet the other processes, as under SLURM."""
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    jax.distributed.initialize()


def _is_in_gymnax(name: str) -> bool:
    has_gymnax = importlib.util.find_spec("gymnax") is not None
    return has_gymnax and name in importlib.import_module("gymnax").registered_envs


def make_problem(name: str, workers: int | None = None, **of_task: Any) -> tuple[Any, Any]:
    """The problem `name`, and its test problem or None. `of_task` are a control task's flags."""
    name = "CartPole-v1" if name.lower() == "cartpole" else name
    given = {flag: value for flag, value in of_task.items() if value is not None}
    is_versioned = re.search(r"-v\d+$", name)
    if name.startswith("gymnasium:") or (is_versioned and not _is_in_gymnax(name)):
        return ne.problems.Gymnasium(
            name.removeprefix("gymnasium:"), workers=workers, **given
        ), None
    if workers is not None:
        raise ValueError("--workers is for Gymnasium's tasks, such as gymnasium:CartPole-v1")
    if is_versioned or name.endswith(("-misc", "-bsuite", "-MinAtar")):
        return ne.problems.Control(name, **given), None
    if given:
        raise ValueError("--episodes and --max-steps are for the tasks of gymnax and Gymnasium")
    match name.lower().replace("_", "-"):
        case "simulated-building" | "simulated":
            return ne.datasets.simulated_building()
        case "building":
            return ne.datasets.building()
        case "static" | "slow" | "rapid" as speed:
            return getattr(ne.problems, f"{speed.title()}Optimum")(), None
        case "moving-peaks":
            return ne.problems.MovingPeaks(), None
        case "boxes":
            return ne.problems.Boxes(), ne.problems.Boxes(unseen=True)
        case "maze":
            return ne.problems.Maze(), None
        case "arm":
            return ne.problems.Arm(), None
        case "tic-tac-toe":
            game = ne.problems.TicTacToe()
            return game, game.against(game.random_player)
        case "xor":
            return ne.Regression([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]), None
        case "double-pole" | "double-pole-no-velocities" as pole:
            return ne.problems.DoublePole(pole == "double-pole"), None
    raise _unknown("problem", name, PROBLEMS)


def suited(algorithm: Any, problem: Any) -> Any:
    """`algorithm` with the problem's substrate or bounds, if it has the memory that that needs."""
    if isinstance(algorithm, ne.MapElites) and algorithm.bounds is None:
        algorithm = algorithm.replace(bounds=getattr(problem, "behaviour_bounds", None))
    needs_memory = not getattr(problem, "velocities", True)
    if needs_memory and hasattr(algorithm, "substrate"):
        usual = ne.HyperNEAT().decoder_for(problem.arity)
        return algorithm.replace(substrate=usual.replace(recurrent=True))
    if needs_memory and not getattr(algorithm, "recurrent", False):
        raise ValueError("this task needs memory: pass --algorithm neat --set recurrent=true")
    if hasattr(algorithm, "substrate") and hasattr(problem, "substrate"):
        return algorithm.replace(substrate=problem.substrate)
    return algorithm
