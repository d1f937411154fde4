"""Holding back Ctrl-C and SIGTERM until the generations in flight are safe."""

import contextlib
import signal
import threading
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


# The requests that the main thread is holding back, the innermost last.
_holding: list["StopRequests"] = []


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """For work that can be thrown away: a request to stop raises `Interrupted` in it at once."""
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
