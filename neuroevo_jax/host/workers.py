"""Calling a user's function for each genome, in this process or in joblib's pool."""

import collections
import contextlib
import functools
import hashlib
import os
import pickle
import random
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from typing import Any, NamedTuple

import numpy as np

# Each worker has a core, and must leave a card's memory to the run.
_ENVIRONMENT = {
    **{f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")},
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}
_IDLE_SECONDS = 300
_NUM_KEPT_FUNCTIONS = 2  # a problem and its test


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
    return function(job.subject, np.random.default_rng(seeds), job.generation)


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
        import cloudpickle

        trace = "".join(traceback.format_exception(type(error), error, error.__traceback__))
        with contextlib.suppress(Exception):
            if isinstance(copy := pickle.loads(cloudpickle.dumps(error)), Exception):
                return cls(copy, trace)
        return cls(RuntimeError(f"{type(error).__name__}: {error}"), trace)


_functions: dict[bytes, Any] = {}  # in a worker, each `Shipped` by the digest of their bytes


def _work(digest: bytes, packed: bytes | None, jobs: Sequence[Job]) -> Any:
    """The jobs' results, a `_Failure`, or None to ask for the function."""
    try:
        if digest not in _functions:
            if packed is None:
                return None
            for old in list(_functions)[: 1 - _NUM_KEPT_FUNCTIONS]:
                del _functions[old]
            _functions[digest] = pickle.loads(packed)
        return [_functions[digest].apply(functools.partial(_call, job=job)) for job in jobs]
    except BaseException as error:
        return _Failure.of(error)


def _begin_worker(parent: int) -> None:
    """The parent decides about Ctrl-C, and a worker does not outlive it."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


class _Pools(threading.local):
    """Each thread has its own, so that the end of one run does not cut another short."""

    def __init__(self) -> None:
        self.by_size: dict[int, Any] = {}

    def get(self, size: int) -> Any:
        from joblib.externals.loky import ProcessPoolExecutor

        if size not in self.by_size:
            begin = functools.partial(_begin_worker, os.getpid())
            self.by_size[size] = ProcessPoolExecutor(
                size, timeout=_IDLE_SECONDS, initializer=begin, env=_ENVIRONMENT
            )
        return self.by_size[size]


_pools = _Pools()


def end_workers(kill: bool = False) -> None:
    """End this thread's workers. The next call starts new ones, which import everything anew."""
    while _pools.by_size:
        _pools.by_size.popitem()[1].shutdown(kill_workers=kill)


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


def _in_pool(function: Callable[..., Any], jobs: Sequence[Job], num_workers: int) -> list[Any]:
    from neuroevo_jax.host.shipping import pack

    packed, pool, results = pack(function), _pools.get(num_workers), [None] * len(jobs)
    digest = hashlib.sha256(packed).digest()
    # A function that holds much data goes only to the workers that ask for it.
    offered = packed if len(packed) < 2**16 else None
    waiting = collections.deque(
        (part, offered) for part in _shrinking_parts(len(jobs), num_workers)
    )
    pending: dict[Any, slice] = {}
    try:
        while waiting or pending:
            # No more than the pool's queue takes.
            while waiting and len(pending) < 2 * num_workers:
                part, sent = waiting.popleft()
                pending[pool.submit(_work, digest, sent, jobs[part])] = part
            for future in wait(pending, return_when=FIRST_COMPLETED).done:
                part, outcome = pending.pop(future), future.result()
                if isinstance(outcome, _Failure):
                    raise outcome.error from WorkerTraceback(f"\n{outcome.trace}")
                if outcome is None:
                    waiting.appendleft((part, packed))
                else:
                    results[part] = outcome
    finally:
        _wait_until_taken(pending)
    return results


def call_each(function: Callable[..., Any], jobs: Sequence[Job], num_workers: int) -> list[Any]:
    """`function(subject, rng, generation)` for each job. With one worker, in this process."""
    if num_workers == 1:
        with _keeping_global_generators():
            return [_call(function, job) for job in jobs]
    try:
        return _in_pool(function, jobs, num_workers)
    except BaseException as error:
        end_workers(kill=True)
        if isinstance(error, BrokenExecutor):
            raise ChildProcessError(
                "a worker process died: the simulator crashed, exited or ran out of memory; "
                "workers=1 runs it in this process"
            ) from error
        raise
