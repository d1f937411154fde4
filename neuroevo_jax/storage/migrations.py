"""Bringing the `content` of an older file's header up to the next format version."""

from collections.abc import Callable
from typing import Any

Json = Any

_TAGS_OF_VERSION_1 = {
    "Affine": "affine",
    "Continuation": "continuation",
    "Crowding": "crowding",
    "DeterministicCrowding": "deterministic-crowding",
    "DynNEAT": "dynneat",
    "FitnessSharing": "fitness-sharing",
    "Front": "front",
    "GASP": "gasp",
    "GraphGenome": "graph-genome",
    "MatrixGenome": "matrix-genome",
    "Model": "model",
    "NEAT": "neat",
    "ProbabilisticCrowding": "probabilistic-crowding",
    "Result": "result",
    "SGA": "sga",
    "Scaling": "scaling",
    "Schema": "schema",
    "Study": "study",
}

# What the NEAT of version 1 did, in the settings that it did not have.
_OLD_NEAT = {
    "initial_hidden": 0,
    "scale_by_inputs": False,
    "beside_rate": 0.0,
    "delete_node_rate": 0.0,
    "delete_link_rate": 0.0,
    "difference_rate": 0.0,
    "donor_rate": 0.15,
    "min_threshold": 0.0,
    "sizing": "mean",
    "max_stagnation": None,
    "restart_after": None,
}
_MARK_OF_NEAT = "min_species_size"  # a setting that its subclasses have too


def _with_old_neat(settings: Json) -> Json:
    """A checkpoint's description of its call, with those settings for each NEAT in it."""
    paths = [name for name, _ in settings["dict"] if name.endswith(f".{_MARK_OF_NEAT}")]
    added = [
        [path.removesuffix(_MARK_OF_NEAT) + name, repr(value)]
        for path in paths
        for name, value in _OLD_NEAT.items()
    ]
    return {"dict": settings["dict"] + added}


def _tagged(tag: str, **fields: Json) -> Json:
    return {"tag": tag, "fields": fields}


def _arrays_by_path(node: Json, path: str) -> list[list[Json]]:
    """The arrays in `node`, each with the path that `storage.leaves` gives it."""
    if isinstance(node, list):
        children = list(enumerate(node))
    elif not isinstance(node, dict):
        return []
    elif "array" in node:
        return [[path, node]]
    else:
        children = node["dict"] if "dict" in node else list(node["fields"].items())
    return [pair for name, child in children for pair in _arrays_by_path(child, f"{path}.{name}")]


def _result(old: Json) -> Json:
    front, continuation = old.pop("champions"), old.pop("continuation")
    by_width = front["fields"]["genomes"]["tag"] == "matrix-genome"
    records = _tagged("records", **dict(old.pop("records")["dict"]), by_width=by_width)
    errors = {name: old.pop(name) for name in ("train_error", "test_error")}
    fitness = old.pop("fitness")
    if continuation is not None:
        saved = continuation["fields"]
        continuation = _tagged(
            "continuation",
            settings=_with_old_neat(saved["settings"]),
            algorithm_state={"dict": _arrays_by_path(saved["algorithm_state"], "")},
            problem_state=saved["problem_state"],
            front=front,
            clock=old["seconds"],
        )
    return old | {
        "records": records,
        "evaluation": fitness and _tagged("evaluation", fitness=fitness),
        "verdict": _tagged("verdict", front=front, **errors),
        "continuation": continuation,
    }


def _study(old: Json) -> Json:
    def outcome(node: Json) -> Json:
        if not isinstance(node, str):
            return node
        return _tagged("no-result", failure=None if node == "not started" else node)

    target = dict(old["settings"]["dict"])["target_fitness"]
    return old | {
        "settings": _with_old_neat(old["settings"]),
        "outcomes": [outcome(node) for node in old["outcomes"]],
        "target_fitness": None if target == "inf" else float(target),
    }


def _from_version_1(node: Json) -> Json:
    """Class names become tags, results get typed parts, and states become leaves by path."""
    if isinstance(node, list):
        return [_from_version_1(item) for item in node]
    if not isinstance(node, dict) or "array" in node:
        return node
    if "dict" in node:
        return {"dict": [[key, _from_version_1(item)] for key, item in node["dict"]]}
    tag = _TAGS_OF_VERSION_1.get(node["class"], node["class"])
    fields = {name: _from_version_1(item) for name, item in node["fields"].items()}
    if _MARK_OF_NEAT in fields and "add_node_rate" in fields:
        fields = _OLD_NEAT | fields
    rearrange = {"Result": _result, "Study": _study}.get(node["class"])
    return {"tag": tag, "fields": rearrange(fields) if rearrange else fields}


def _origin(study: Json) -> Json:
    """Each arm gets its own settings. Their paths begin with its name, which may hold dots."""
    arms: dict[str, list[Json]] = {name: [] for name, _ in study["arms"]["dict"]}
    shared = []
    for path, text in study["settings"]["dict"]:
        name = rest = path.removeprefix("arms.")
        while name and name not in arms:
            name = name.rpartition(".")[0]
        if path.startswith("arms."):
            arms[name].append([rest.removeprefix(name), text])
        elif path not in ("arms", "seeds"):
            shared.append([path, text])
    by_arm = {"dict": [[name, {"dict": own}] for name, own in arms.items()]}
    code = study.get("code") or {"dict": []}
    return _tagged("origin", settings={"dict": shared}, arms=by_arm, code=code)


def _with_key_scopes(fields: Json) -> Json:
    """A batched function's was "generation" before that became a setting."""
    texts = fields["settings"]["dict"]
    batched = (path for path, text in texts if path.endswith(".batched") and text == "True")
    added = [[path.removesuffix("batched") + "key_scope", "'generation'"] for path in batched]
    return fields | {"settings": {"dict": texts + added}}


def _with_donor_ages(node: Json) -> Json:
    """Donors were all of the present generation, in algorithms and in their descriptions."""
    if isinstance(node, list):
        return [_with_donor_ages(item) for item in node]
    if not isinstance(node, dict):
        return node
    if {"donor_rate", "restart_after"} <= node.get("fields", {}).keys():
        return node | {"fields": node["fields"] | {"donor_age": 0}}
    pairs = node.get("dict", [])
    texts = {path for path, text in pairs if isinstance(path, str) and isinstance(text, str)}
    owners = (path.removesuffix("donor_rate") for path in texts if path.endswith(".donor_rate"))
    added = [[f"{own}donor_age", "0"] for own in sorted(owners) if f"{own}restart_after" in texts]
    node = {key: _with_donor_ages(item) for key, item in node.items()}
    return node | {"dict": node["dict"] + added} if added else node


def _from_version_2(node: Json) -> Json:
    """A study's outcomes become `Runs`, which stacks them as it reads them."""
    node = _with_donor_ages(node)
    tag = node.get("tag") if isinstance(node, dict) else None
    if tag == "result" and (kept := node["fields"].get("continuation")):
        kept["fields"] = _with_key_scopes(kept["fields"])
    if tag != "study":
        return node
    old = _with_key_scopes(node["fields"])
    outcomes = [o["fields"]["failure"] if o["tag"] == "no-result" else o for o in old["outcomes"]]
    runs = _tagged("runs", outcomes=outcomes, shape=[len(old["arms"]["dict"]), len(old["seeds"])])
    kept = {name: old[name] for name in old.keys() - {"settings", "outcomes", "code"}}
    return _tagged("study", **kept, origin=_origin(old), runs=runs)


# By the version that each one reads.
MIGRATIONS: dict[int, Callable[[Json], Json]] = {1: _from_version_1, 2: _from_version_2}
