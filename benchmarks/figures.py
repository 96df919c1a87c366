"""What a benchmark reports, and how it times things."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

AISLEMAP = str(Path(sys.executable).with_name("aislemap"))


class Figure(NamedTuple):
    what: str  # the job, its size and the interface
    ours: str  # with its unit
    peer: str = ""  # its name and figure, from the same run
    ratio: float | None = None  # how many times as fast as the peer


def beside(what: str, seconds: float, peers: Mapping[str, float]) -> Figure:
    """Our time, the peers' times, and the ratio to the fastest of them."""
    listed = ", ".join(f"{name} {duration(time_taken)}" for name, time_taken in peers.items())
    return Figure(what, duration(seconds), listed, min(peers.values()) / seconds if peers else None)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    """The best wall time, in seconds."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def aislemap(home: Path, *arguments: object, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    """Runs the installed command, and gives its output."""
    return run([AISLEMAP, *arguments], stdin, {"AISLEMAP_HOME": str(home), **(env or {})})


def run(command: Sequence[object], stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(
        list(map(str, command)), input=stdin, capture_output=True, encoding="utf-8", env={**os.environ, **(env or {})}
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed: {done.stderr}")
    return done.stdout
