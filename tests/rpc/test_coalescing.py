import threading
from concurrent.futures import ThreadPoolExecutor

from aislemap.rpc.coalescing import Coalescer


def test_calls_that_wait_share_a_batch_and_keep_their_own_errors(until):
    gate, batches = threading.Event(), []

    def reciprocals(numbers):
        batches.append(sorted(numbers))
        gate.wait()
        return [1 / number for number in numbers]

    coalescer = Coalescer(reciprocals)
    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(coalescer.ask, 1)
        until(lambda: batches)
        half, faulty, quarter = (pool.submit(coalescer.ask, number) for number in (2, 0, 4))
        until(lambda: len(coalescer._waiting) == 3)
        gate.set()
    assert (first.result(), half.result(), quarter.result()) == (1, 0.5, 0.25)
    assert isinstance(faulty.exception(), ZeroDivisionError)
    assert batches[:2] == [[1], [0, 2, 4]]


def test_every_caller_gets_their_own_answer():
    coalescer = Coalescer(lambda numbers: [-number for number in numbers])
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(coalescer.ask, range(5000))) == [-number for number in range(5000)]
