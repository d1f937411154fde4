"""Stopping safely: Ctrl-C and SIGTERM wait for compiled work, and cut plain Python short."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any, Self

import jax


def restore_termination() -> None:
    """Take SIGTERM back from `jax.distributed`, whose handler swallows it unknown to Python."""
    is_main = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGTERM)
    if is_main and jax.distributed.is_initialized():
        signal.signal(signal.SIGTERM, signal.SIG_DFL if handler is None else handler)


class Interrupted(KeyboardInterrupt):
    """A request to stop has cut `interruptible` work short."""


class Overdue(Interrupted):
    """A `time_limit` has cut `interruptible` work short."""


class _Clock(threading.local):
    limit, grace = math.inf, 0.0
    deadline = math.inf  # of the work in progress
    has_raised = False


_clock = _Clock()
# It is ignored by default and hardly ever used, whereas simulators set alarms of their own.
_WAKE_UP = getattr(signal, "SIGURG", None)


@contextlib.contextmanager
def time_limit(seconds: float, grace: float) -> Iterator[None]:
    """After `seconds`, any piece of `interruptible` work that has lasted `grace` is `Overdue`."""
    before = _clock.limit, _clock.grace
    _clock.limit, _clock.grace = time.monotonic() + seconds, grace
    try:
        yield
    finally:
        _clock.limit, _clock.grace = before


def check_time() -> None:
    """Raise `Overdue` if it is time. Signals reach just the main thread, so work calls this too."""
    if time.monotonic() >= _clock.deadline:
        _clock.has_raised = True
        raise Overdue


@contextlib.contextmanager
def _woken_at(deadline: float) -> Iterator[None]:
    """Have a signal call `check_time` in the main thread, even if that sleeps or waits."""
    main = threading.main_thread()
    if _WAKE_UP is None or threading.current_thread() is not main:
        yield
        return
    wait = min(deadline - time.monotonic() + 0.01, threading.TIMEOUT_MAX)
    timer = threading.Timer(wait, signal.pthread_kill, (main.ident, _WAKE_UP))
    previous = signal.signal(_WAKE_UP, lambda *_: None if _clock.has_raised else check_time())
    try:
        timer.start()
        yield
    finally:
        timer.cancel()
        signal.signal(_WAKE_UP, signal.SIG_DFL if previous is None else previous)


@contextlib.contextmanager
def _within_the_time_limit() -> Iterator[None]:
    if _clock.limit == math.inf or _clock.deadline < math.inf:
        yield
        return
    _clock.deadline, _clock.has_raised = max(_clock.limit, time.monotonic() + _clock.grace), False
    try:
        with _woken_at(_clock.deadline):
            yield
        if _clock.has_raised:  # the user's code has swallowed it, so its score is not whole
            raise Overdue
    finally:
        _clock.deadline = math.inf


# The requests that the main thread is holding back, the innermost last.
_holding: list["StopRequests"] = []


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """For work that can be thrown away: a request to stop, or a `time_limit`, raises in it."""
    with _within_the_time_limit(), _stopped_at_once():
        yield


@contextlib.contextmanager
def _stopped_at_once() -> Iterator[None]:
    if not _holding or threading.current_thread() is not threading.main_thread():
        yield
        return
    requests = _holding[-1]
    try:
        requests.at_once = True
        if requests.received:
            raise Interrupted
        yield
        if requests.received:  # the user's code may have swallowed it, and gone on
            raise Interrupted
    finally:
        requests.at_once = False


class StopRequests:
    """Inside this context the first Ctrl-C only sets `received`; a second one acts at once.

    With `terminate`, SIGTERM is held back too, and passed on when the context ends.
    """

    def __init__(self, terminate: bool) -> None:
        self.received, self.at_once = 0, False
        self._numbers = [signal.SIGINT, signal.SIGTERM] if terminate else [signal.SIGINT]
        self._previous: dict[int, Any] = {}

    def _handle(self, number: int, frame: Any) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number
        if self.at_once:
            self.at_once = False
            raise Interrupted

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            _holding.append(self)
            for number in self._numbers:
                if signal.getsignal(number) is not signal.SIG_IGN:
                    self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, error_type: Any, *details: Any) -> None:
        if self in _holding:
            _holding.remove(self)
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self.received == signal.SIGTERM and error_type in (None, Interrupted):
            signal.raise_signal(signal.SIGTERM)
