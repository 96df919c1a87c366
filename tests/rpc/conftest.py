import sys
import time
from pathlib import Path

import grpc
import pytest

from tests.infra import workload


@pytest.fixture
def gated(serve):
    """Starts gated_server.py, with `[server]` settings as keywords."""

    def start(*flags, **limits):
        env = {f"AISLEMAP_SERVER_{name.upper()}": str(value) for name, value in limits.items()}
        program = [sys.executable, str(Path(__file__).with_name("gated_server.py"))]
        return serve("labeler", env=env, flags=flags, program=program)

    return start


@pytest.fixture
def plain_channel():
    """A channel with none of our client's retries or translation."""
    opened = []

    def connect(address):
        opened.append(grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]))
        return opened[-1]

    yield connect
    for channel in opened:
        channel.close()


@pytest.fixture
def until():
    def wait(condition):
        for _ in range(6000):
            if found := condition():
                return found
            time.sleep(0.02)
        pytest.fail("the condition never came true")

    return wait


@pytest.fixture
def inputs(tmp_path):
    """A catalogue, a layout, a consent list and six logs; gives the arguments of `label`."""
    logs = {f"logs/{number}.txt": workload.log(number % 2, number).content for number in range(6)}
    workload.write(tmp_path, workload.inputs() | logs)
    return [tmp_path / "logs", "--layout", tmp_path / "layout.toml", "--consent", tmp_path / "consent.txt", "--json"]
