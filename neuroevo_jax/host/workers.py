"""Calling a user's function for each genome, in this process or in joblib's pool."""

import collections
import contextlib
import functools
import hashlib
import multiprocessing.util
import os
import pickle
import random
import signal
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from neuroevo_jax.host import agreement
from neuroevo_jax.host.copying import Copy, Original

# Each worker has a core, and must leave a card's memory to the run.
_ENVIRONMENT = {
    **{f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")},
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
_IDLE_SECONDS = 300
_NUM_KEPT_FUNCTIONS = 2  # a problem and its test
_POLL_SECONDS = 0.1


class Job(NamedTuple):
    """The arguments of one call."""

    subject: Any
    seed: Any  # uint32 [2]
    generation: int


def _call(function: Callable[..., Any], job: Job) -> Any:
    """Simulators draw from the global generators too, so those are seeded as well."""
    seeds = np.random.SeedSequence(job.seed.tolist())
    words = seeds.generate_state(12)[8:]  # the generator takes the first eight
    np.random.seed(words[:2])
    random.seed(words[2:].tobytes())
    try:
        return function(job.subject, np.random.default_rng(seeds), job.generation)
    except (Exception, KeyboardInterrupt):
        raise
    except BaseException as error:  # `sys.exit` would end the program with no word of the run
        raise RuntimeError(f"the simulator raised {type(error).__name__}: {error}") from error


@contextlib.contextmanager
def _keeping_global_generators() -> Iterator[None]:
    states = np.random.get_state(), random.getstate()
    try:
        yield
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])


class WorkerTraceback(Exception):
    """The cause of an error that was raised in a worker."""


class _Failure(NamedTuple):
    error: BaseException
    trace: str

    @classmethod
    def of(cls, error: BaseException) -> "_Failure":
        """With the error itself, if it will survive the way back."""
        trace = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        with contextlib.suppress(Exception):
            if isinstance(copy := pickle.loads(cloudpickle.dumps(error)), Exception):
                return cls(copy, trace)
        return cls(RuntimeError(f"{type(error).__name__}: {error}"), trace)


class _Unset(NamedTuple):
    """A worker has imported modules whose state it lacks."""

    modules: set[str]
    was_called: bool


# In a worker, copies and their functions by the digest of their bytes. The last one is set up.
_functions: dict[bytes, tuple[Copy, Any]] = {}


def _work(digest: bytes, packed: bytes | None, jobs: Sequence[Job]) -> Any:
    """The jobs' results, a `_Failure`, `_Unset`, or None to ask for the function."""
    if digest in _functions:
        copy, function = _functions[digest]
    elif packed is None:
        return None
    else:
        copy, function = pickle.loads(packed), None
    was_called = False
    try:
        if digest not in list(_functions)[-1:]:
            copy.set_up()
            function = pickle.loads(copy.function) if function is None else function
            _functions.pop(digest, None)
            _functions[digest] = copy, function
            for old in list(_functions)[:-_NUM_KEPT_FUNCTIONS]:
                del _functions[old]
        outcome: Any = []
        for job in jobs:
            if not copy.unset():
                was_called = True
                outcome.append(_call(function, job))
    except BaseException as error:
        outcome = _Failure.of(error)
    return _Unset(unset, was_called) if (unset := copy.unset()) else outcome


def _begin_worker(parent: int) -> None:
    """The parent decides about Ctrl-C, and a worker does not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _close(reference: Callable[[], Any]) -> None:
    if (pool := reference()) is not None:
        pool.shutdown()


class _Pools(threading.local):
    """Each thread has its own, so that the end of one run does not cut another short."""

    def __init__(self) -> None:
        self.by_size: dict[int, Any] = {}
        self.imported: set[str] = set()  # the modules whose state the workers have asked for
        self.were_checked = False
        self.folder = os.curdir  # where the function's last call in this process ended
        # The digests of copies whose check would open a simulator anew in every generation.
        self.checked_once: set[bytes] = set()

    def get(self, size: int) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        if size not in self.by_size:
            begin = functools.partial(_begin_worker, os.getpid())
            self.by_size[size] = pool = ProcessPoolExecutor(
                size, timeout=_IDLE_SECONDS, initializer=begin, env=_ENVIRONMENT
            )
            # A process of the user's own pool would wait for our idle workers as it exits. The
            # priority puts this before the closing of their queues.
            multiprocessing.util.Finalize(pool, _close, (weakref.ref(pool),), exitpriority=20)
        return self.by_size[size]

    def shut_down(self, kill: bool) -> None:
        while self.by_size:
            self.by_size.popitem()[1].shutdown(kill_workers=kill)


_pools = _Pools()


def end_workers(kill: bool = False) -> None:
    """End this thread's workers. The next call starts new ones, which import everything anew."""
    _pools.shut_down(kill)
    _pools.folder = os.curdir
    _pools.imported, _pools.were_checked, _pools.checked_once = set(), False, set()


def _shrinking_parts(total: int, num_workers: int) -> Iterator[slice]:
    """Large parts save messages, and small last ones let all workers finish together."""
    start = 0
    while start < total:
        end = start + max(1, (total - start) // (4 * num_workers))
        yield slice(start, end)
        start = end


def _wait_until_taken(futures: Iterable[Any]) -> None:
    """The pool cannot be killed cleanly while it holds jobs that it has not yet queued."""
    end = time.monotonic() + 1
    while time.monotonic() < end and not all(each.running() or each.done() for each in futures):
        time.sleep(0.001)


class _StartAgain(Exception):
    """The workers need a copy with more modules in it."""


class _Batch:
    """One copy of a function, at work in the pool and in this process."""

    def __init__(self, function: Any, num_workers: int, poll: Callable[[], None]) -> None:
        self._original = Original(function, _pools.imported)
        self._num_workers, self._poll = num_workers, poll
        self._digest = hashlib.sha256(self._original.packed).digest()

    def _in_workers(self, jobs: Sequence[Job]) -> Generator[tuple[slice, list[Any]]]:
        """Parts of the jobs and their results, as they come in."""
        pool, packed = _pools.get(self._num_workers), self._original.packed
        # A function that holds much data goes only to the workers that ask for it.
        offered = packed if len(packed) < 2**16 else None
        waiting = collections.deque(
            (part, offered) for part in _shrinking_parts(len(jobs), self._num_workers)
        )
        pending: dict[Any, slice] = {}
        done: list[tuple[slice, list[Any]]] = []
        try:
            while waiting or pending or done:
                # No more than the pool's queue takes.
                while waiting and len(pending) < 2 * self._num_workers:
                    part, sent = waiting.popleft()
                    pending[pool.submit(_work, self._digest, sent, jobs[part])] = part
                while done:  # only now, so that the workers are busy meanwhile
                    yield done.pop()
                self._poll()
                for future in wait(pending, _POLL_SECONDS, FIRST_COMPLETED).done:
                    part, outcome = pending.pop(future), future.result()
                    if outcome is None:
                        waiting.appendleft((part, packed))
                    else:
                        done.append((part, _results(outcome, pending)))
        finally:
            _wait_until_taken(pending)

    def _score_in_both(self, job: Job) -> tuple[Any, Any]:
        ((_, (theirs,)),) = self._in_workers([job])
        return self._here(job), theirs

    def _here(self, job: Job) -> Any:
        """A simulator may change to a folder of its own, which must not become the script's."""
        with contextlib.chdir(_pools.folder):
            (result,) = call_here(self._original.function, [job], self._poll)
            _pools.folder = os.getcwd()
        return result

    def results(self, jobs: Sequence[Job], numbers: agreement.Numbers) -> list[Any]:
        """The workers' results, of which this process has repeated a few."""
        # A copy stays the same when something changes that is not in it, so each call is checked.
        sample = {0} if _pools.were_checked else {0, len(jobs) // 2, len(jobs) - 1}
        if self._digest in _pools.checked_once:
            sample = set()
        results, ours = [None] * len(jobs), {}
        with self._original.kept_copyable():
            with contextlib.closing(self._in_workers(jobs)) as parts:
                for part, outcome in parts:
                    results[part] = outcome
                    # Only after a worker, so that a simulator that crashes does so there.
                    for index in sample.intersection(range(part.start, part.stop)):
                        ours[index] = self._here(jobs[index])
            for index, own in sorted(ours.items()):
                again = functools.partial(self._score_in_both, jobs[index])
                agreement.check((own, results[index]), again, results, numbers)
        _pools.were_checked = True
        if self._original.was_restored:
            _pools.checked_once.add(self._digest)
        return results


def _results(outcome: Any, pending: dict[Any, slice]) -> list[Any]:
    """A worker's results, if that is what it has sent."""
    if isinstance(outcome, _Failure):
        cause = WorkerTraceback(f"workers=1 runs the function in this process\n{outcome.trace}")
        raise outcome.error from cause
    if isinstance(outcome, _Unset):
        _pools.imported |= outcome.modules
        if outcome.was_called:  # it may have cached or compiled the values that it had
            _wait_until_taken(pending)
            pending.clear()
            _pools.shut_down(kill=True)
        raise _StartAgain
    return outcome


def call_here(
    function: Callable[..., Any], jobs: Sequence[Job], poll: Callable[[], None] = lambda: None
) -> list[Any]:
    """`function(subject, rng, generation)` for each job, in this process."""
    results = []
    with _keeping_global_generators():
        for job in jobs:
            poll()
            results.append(_call(function, job))
    return results


def call_each(
    function: Callable[..., Any],
    jobs: Sequence[Job],
    num_workers: int,
    numbers: agreement.Numbers,
    poll: Callable[[], None],
) -> list[Any]:
    """What `call_here` gives, on several processes, or else an error.

    Results are compared by their `numbers`. `poll` is called often, and may raise to end the work.
    """
    # The workers of a `multiprocessing.Pool` are daemons, which may not start processes.
    if num_workers == 1 or multiprocessing.current_process().daemon:
        return call_here(function, jobs, poll)
    try:
        while True:
            with contextlib.suppress(_StartAgain):
                return _Batch(function, num_workers, poll).results(jobs, numbers)
    except BaseException as error:
        end_workers(kill=True)
        if isinstance(error, BrokenExecutor):
            raise ChildProcessError(
                "a worker process died: the simulator crashed, exited or ran out of memory; "
                "workers=1 runs it in this process"
            ) from error
        raise
