import subprocess
import sys
from itertools import count, islice

import pytest

from aislemap.parallel import overlapped


def test_results_keep_their_order_and_few_values_are_taken_ahead():
    values = count()
    assert list(islice(overlapped(lambda value: -value, values), 50)) == list(range(0, -50, -1))
    assert next(values) < 60


def test_an_error_reaches_the_consumer():
    with pytest.raises(ZeroDivisionError):
        list(overlapped(lambda value: 1 / value, [1, 0, 2]))


def test_forked_workers_end_with_a_parent_that_is_killed():
    code = """
import os
from aislemap.parallel import forked
for worker in forked(lambda _: os.getpid(), range(100)):
    if worker != os.getpid():
        os.kill(os.getpid(), 9)
"""
    # The output's pipe stays open for as long as any worker lives.
    done = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, timeout=30)
    assert done.returncode == -9
