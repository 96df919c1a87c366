"""Answers single-record calls that arrive together with one batch, which costs hardly more than one record."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeVar

from aislemap.errors import UnavailableError

Question = TypeVar("Question")
Answer = TypeVar("Answer")


class Coalescer(Generic[Question, Answer]):
    """Nobody waits for a batch to fill: it is whatever arrived while the one before it ran."""

    def __init__(self, answer_all: Callable[[Sequence[Question]], Sequence[Answer]]) -> None:
        self._answer_all = answer_all
        self._waiting: list[tuple[Question, Future[Answer]]] = []
        self._changed = threading.Condition()
        self._running = False

    def ask(self, question: Question) -> Answer:
        answer: Future[Answer] = Future()
        with self._changed:
            self._waiting.append((question, answer))
            self._changed.wait_for(lambda: answer.done() or not self._running)
            batch = []
            if not answer.done():
                self._running, batch, self._waiting = True, self._waiting, []
        if batch:
            self._run(batch)
            with self._changed:
                self._running = False
                self._changed.notify_all()
        return answer.result()

    def _run(self, batch: list[tuple[Question, Future[Answer]]]) -> None:
        try:
            answers = list(zip(batch, self._answer_all([question for question, _ in batch]), strict=True))
        except BaseException as error:
            # An outage is everyone's. Any other error may be one caller's, and must not reach the rest.
            for one in batch:
                if len(batch) == 1 or isinstance(error, UnavailableError):
                    one[1].set_exception(error)
                else:
                    self._run([one])
            return
        for (_, future), answer in answers:
            future.set_result(answer)
