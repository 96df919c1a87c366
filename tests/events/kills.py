"""Stops a writer at one of its lasting steps."""

import itertools
from contextlib import contextmanager

import pytest

from aislemap.storage import filesystem
from aislemap.storage.database import Database


class Killed(BaseException):
    pass


@contextmanager
def killed_at(step):
    """From that move of a file or write to the database on, none works. The list says if it came to that."""
    steps, struck = itertools.count(), []

    def mortal(function):
        def call(*arguments):
            if next(steps) >= step:
                struck.append(True)
                raise Killed
            return function(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(filesystem, "move", mortal(filesystem.move))
        patch.setattr(Database, "execute", mortal(Database.execute))
        try:
            yield struck
        except Killed:
            assert struck
