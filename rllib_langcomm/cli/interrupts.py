"""Handles Ctrl-C while requests to a chat model are pending."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def handle_interrupt_gracefully() -> Iterator[None]:
    """The first SIGINT prints a notice and raises `KeyboardInterrupt`; the second one kills."""
    from rich.console import Console

    def handle_sigint(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        print(
            "Waiting for the pending replies; press Ctrl-C again to discard them. "
            "Run the same command to resume.",
            file=sys.stderr,
        )
        Console(file=sys.__stderr__).show_cursor()
        raise KeyboardInterrupt

    previous_handler = signal.signal(signal.SIGINT, handle_sigint)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
