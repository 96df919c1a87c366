"""How long work reports on itself, whether a terminal or a job is watching."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with (done, total), where total is 0 if unknown. It raises CancelledError to stop the work."""


def unwatched(done: int, total: int) -> None:
    """The progress of work that nobody watches."""
