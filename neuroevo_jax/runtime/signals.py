"""Holding back Ctrl-C and SIGTERM until the generations in flight are safe."""

import signal
import threading
from typing import Any, Self

import jax


def restore_termination() -> None:
    """Take SIGTERM back from `jax.distributed`, whose handler swallows it unknown to Python."""
    is_main = threading.current_thread() is threading.main_thread()
    handler = signal.getsignal(signal.SIGTERM)
    if is_main and jax.distributed.is_initialized():
        signal.signal(signal.SIGTERM, signal.SIG_DFL if handler is None else handler)


class StopRequests:
    """Inside this context the first Ctrl-C only sets `received`; a second one acts at once.

    With `terminate`, SIGTERM is held back too, and passed on when the context ends.
    """

    def __init__(self, terminate: bool) -> None:
        self.received = 0
        self._numbers = [signal.SIGINT, signal.SIGTERM] if terminate else [signal.SIGINT]
        self._previous: dict[int, Any] = {}

    def _handle(self, number: int, frame: Any) -> None:
        if self.received and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in self._numbers:
                if signal.getsignal(number) is not signal.SIG_IGN:
                    self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, error_type: Any, *details: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self.received == signal.SIGTERM and error_type is None:
            signal.raise_signal(signal.SIGTERM)
