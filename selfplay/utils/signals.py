"""Turns Ctrl-C and SIGTERM into a request to save and stop."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(KeyboardInterrupt):
    """Training was told to stop, and has saved everything up to `step`."""

    def __init__(self, signal_number: int, step: int) -> None:
        super().__init__(f"Stopped and saved at step {step}. The same command resumes.")
        self.signal_number = signal_number
        self.step = step


@contextlib.contextmanager
def deferred_signals(notice: str = "Saving after this iteration, and then stopping.") -> Iterator[list[int]]:
    """Records signals in a list, and does not act on them. A second Ctrl-C interrupts at once."""
    received: list[int] = []

    def note(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)
        # The signal may have interrupted `print`, so write to the descriptor directly.
        with contextlib.suppress(OSError):
            os.write(2, f"\n{notice}\n".encode())

    # Python lets only the main thread handle signals.
    handled = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in handled}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
