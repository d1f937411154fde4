"""What a sweep can take from its checkpoint: the checks, and the runs that are already done."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from neuroevo_jax.algorithms.base import Algorithm
from neuroevo_jax.loop.progress import Progress
from neuroevo_jax.loop.resume import checkpoint as checkpoints
from neuroevo_jax.results.continuation import CodeDigests
from neuroevo_jax.results.result import Result, StopReason
from neuroevo_jax.results.stack import ResultStack
from neuroevo_jax.storage import archive
from neuroevo_jax.storage.description import describe
from neuroevo_jax.storage.packing import Packed
from neuroevo_jax.sweeps.execution.plan import Plan
from neuroevo_jax.sweeps.execution.states import States
from neuroevo_jax.sweeps.origin import Origin, has_code
from neuroevo_jax.sweeps.parts import places_in
from neuroevo_jax.sweeps.runs import Runs
from neuroevo_jax.sweeps.study import Study


def read_study(path: Path) -> Study:
    """The study in a checkpoint."""
    if not isinstance(saved := archive.read(path), Study):
        advice = "; ne.run goes on from it, with its arm and seed" * isinstance(saved, Result)
        raise ValueError(f"{path} holds a {type(saved).__name__}, not a sweep{advice}")
    return saved


def _twins(plan: Plan, saved: Study) -> list[str | None]:
    """For each arm, a saved one with its settings and another name, as when a grid grows."""
    own = {
        (type(arm), *plan.descriptions[name].texts.items()): name for name, arm in plan.arms.items()
    }
    found = {}
    for name, arm in saved.arms.items():
        if name not in plan.arms and isinstance(arm, Algorithm) and not has_code(arm):
            found[own.get((type(arm), *describe("", arm).texts.items()))] = name
    return [found.get(name) for name in plan.arms]


def _examples(saved: Study, states: States) -> Iterator[tuple[Origin, str, Callable[..., Result]]]:
    """For each arm of each file, a way to get one of its runs. Those with states come first."""
    for file, listing in states.listings.items():
        names = list(listing.origin.arms)
        for arm, row in zip(*np.unique(listing.arms, return_index=True), strict=True):
            yield (
                listing.origin,
                names[arm],
                lambda own, file=file, row=row: states.read(file).unpacked([row]).result(0, own),
            )
    for arm, (name, cells) in enumerate(zip(saved.arms, saved.runs.cells, strict=True)):
        if cells["generations"].any():
            number = arm * len(cells) + cells["generations"].argmax()
            yield saved.origin, name, lambda own, number=number: saved.runs.result(number, own)


def _at_first(code: CodeDigests | None) -> Any:
    """Plain Python that counts its calls has another fingerprint in every file."""
    sources = [(name, both.split()[0]) for name, both in ((code and code.sources) or {}).items()]
    return code and (code.environment, *code.digests.items(), *sources)


def _check_code(path: Path, plan: Plan, saved: Study, states: States, twins: Any) -> None:
    """Each version of the code once. If the call takes no saved arm, its problem must match."""
    examples, taken, seen = list(_examples(saved, states)), {*plan.arms, *twins}, set()
    for origin, name, example in [e for e in examples if e[1] in taken] or examples[:1]:
        then, algorithm = origin.code.get(name), plan.arms.get(name, saved.arms.get(name))
        if not (is_known := isinstance(algorithm, Algorithm)):  # a file holds no function
            algorithm = next(iter(plan.arms.values()))
        if (version := (code := plan.code(algorithm), _at_first(then))) not in seen:
            seen.add(version)
            has_new_settings = plan.experiment.description.added_since(origin.settings) or (
                name in plan.arms and plan.descriptions[name].added_since(origin.arms[name])
            )
            run = example(algorithm)
            checkpoints.refuse(path, code.difference(run, then, bool(has_new_settings), is_known))


def _refuse_if_past(path: Path, stack: ResultStack, progress: Progress) -> None:
    """A run that went on where the call would have stopped it does not belong with new ones."""
    limits, is_lower = progress.limits, progress.limits.for_runs(1) < stack.limits
    passed = {
        f"patience={limits.patience}": is_lower[:, 1] & progress.has_outlasted_patience,
        f"max_seconds={limits.max_seconds:g}": is_lower[:, 2] & (stack.clock > limits.max_seconds),
    }
    if limit := next((name for name, which in passed.items() if which.any()), None):
        raise ValueError(
            f"the checkpoint {path} has runs that went on past {limit}, and they would be mixed "
            "with runs that stop there; raise it, or use another file"
        )


def _have_ended(path: Path, plan: Plan, runs: Runs, states: States, keep: bool) -> np.ndarray:
    """Which results are what this call would give."""
    has_ended = np.zeros(runs.cells.size, bool)
    for numbers, stack in runs.each_stack(ResultStack.without_networks):
        progress = Progress(stack.seed, plan.limits)
        progress.resume(stack, stack.is_noisy)
        progress.check_clock()
        _refuse_if_past(path, stack, progress)
        is_same = (progress.stop_reasons == stack.stop_reason) & stack.verdict.is_chosen
        # Its state, if there is one, brings a result of an older format or a population up to date.
        has_population = (
            runs.stacks[runs.cells.flat[numbers[0]]["stack"]].example.genomes is not None
        )
        is_whole = ~np.isnan(stack.limits[:, 1]) & (has_population or not keep)
        is_whole |= states.generations[numbers] < stack.generations
        has_ended[numbers] = is_same & is_whole & (stack.stop_reason != StopReason.INTERRUPTED)
    return has_ended & (runs.of("generations") >= states.generations)


def _under_new_limits(plan: Plan, runs: Runs, has_ended: np.ndarray) -> Runs:
    """A run that stopped early stands for one that was allowed as much as the others."""
    had_others = has_ended & (runs.limits != plan.limits.for_runs(1)).any(axis=1)
    for numbers, stack in runs.each_stack(lambda whole: whole, had_others):
        renewed = stack.replace(limits=plan.limits.for_runs(len(numbers)))
        runs = runs.with_results(numbers, Packed.of(renewed))
    return runs


def left_out(plan: Plan, saved: Study) -> Study:
    """`saved` without the results of the plan's runs, which would otherwise be held twice."""
    is_planned = (places_in(plan.arms, saved.arms) >= 0)[:, None] & (
        places_in(plan.seeds, saved.seeds) >= 0
    )
    runs = saved.runs.with_cells(is_planned.ravel(), stack=-1, generations=0)
    return saved.replace(runs=runs.with_cells(slice(None), is_running=False).tidied())


def resume(
    path: Path, plan: Plan, saved: Study, states: States, keep: bool
) -> tuple[Runs, np.ndarray]:
    """The plan's runs as they were saved, and which of them have ended. It writes nothing."""
    states.list_files(saved)
    for origin in (saved.origin, *(listing.origin for listing in states.listings.values())):
        checkpoints.refuse(path, origin.difference(plan.experiment.description, plan.descriptions))
    limit, seeds = plan.limits.generations, places_in(saved.seeds, plan.seeds)
    runs = saved.runs.picked(places_in(saved.arms, plan.arms), seeds)
    states.find(list(plan.arms), plan.seeds, math.inf)
    longest = max(runs.of("generations").max(), states.generations.max())
    checkpoints.refuse_if_longer(path, int(longest), plan.limits)
    _check_code(path, plan, saved, states, twins := _twins(plan, saved))
    states.find(twins, plan.seeds, limit)
    theirs = saved.runs.picked(places_in(saved.arms, twins), seeds)
    length = theirs.of("generations")
    runs = runs.merged(theirs, (length > runs.of("generations")) & (length <= limit))
    runs = runs.with_cells(slice(None), is_planned=True, is_running=False, error=-1)
    has_ended = _have_ended(path, plan, runs, states, keep)
    runs = runs.with_cells(slice(None), is_outdated=~has_ended)
    return _under_new_limits(plan, runs, has_ended), has_ended
