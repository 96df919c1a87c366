"""Runs a map step on Spark's executors. Each needs aislemap installed, and the home folder at the same path."""

import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from aislemap.errors import AislemapError, BadInputError, UnavailableError
from aislemap.progress import Progress, unwatched
from aislemap.settings import Section, Settings
from aislemap_app.engines.engine import Result, Task, Work

_POLL_SECONDS = 0.2


class SparkSettings(Section, frozen=True):
    """`[spark]`. All else comes from Spark's own spark-defaults.conf."""

    master: str = "local[*]"


@contextmanager
def spark_engine(settings: Settings, workers: int = 0) -> Iterator["SparkEngine"]:
    try:
        from py4j.protocol import Py4JError  # type: ignore[import-untyped, import-not-found, unused-ignore]
        from pyspark import SparkConf, SparkContext
        from pyspark.errors import PySparkException
    except ImportError as error:
        raise BadInputError("--engine spark needs pyspark: install aislemap with its `spark` extra") from error

    master = settings.section("spark", SparkSettings).master
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    options = SparkConf().setMaster(master).setAppName("aislemap").set("spark.ui.showConsoleProgress", "false")
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        options.set("spark.ui.enabled", "false")
    try:
        with SparkContext(conf=options) as context:
            yield SparkEngine(context, settings, workers)
    except (Py4JError, PySparkException) as error:
        raise UnavailableError(f"Spark ({master}, which needs Java 17 or later) failed: {_cause(error)}") from error


class SparkEngine:
    def __init__(self, context: Any, settings: Settings, workers: int) -> None:
        self._context, self._home = context, settings.home
        # Credentials stay out of tasks: executors have their own.
        self._environment = {name: text for name, text in settings.environment.items() if name.startswith("AISLEMAP_")}
        self.workers: int = workers or context.defaultParallelism

    def map(self, work: Work[Task, Result], tasks: Sequence[Task], progress: Progress = unwatched) -> Iterator[Result]:
        if not tasks:
            return
        done = self._context.accumulator(0)
        run = partial(_run_task, work, self._home, self._environment, done)
        with ThreadPoolExecutor(1) as thread:
            job = thread.submit(self._context.parallelize(tasks, len(tasks)).map(run).collect)
            try:
                while wait([job], _POLL_SECONDS).not_done:
                    progress(min(done.value, len(tasks)), len(tasks))
            except BaseException:
                self._context.cancelAllJobs()
                raise
        for outcome in job.result():
            if isinstance(outcome, AislemapError | OSError):
                raise outcome
            yield outcome


def _run_task(
    work: Work[Task, Result], home: Path, environment: dict[str, str], done: Any, task: Task
) -> Result | AislemapError | OSError:
    """Raised errors reach the driver only as text, so those that a retry cannot mend come back as values."""
    try:
        result = work(Settings(home, environment), task, unwatched)
    except UnavailableError:
        raise
    except (AislemapError, OSError) as error:
        return error
    done.add(1)
    return result


def _cause(error: Exception) -> str:
    """The innermost line of a Java or Python trace that names an error."""
    lines = [line for line in str(error).splitlines() if "Error: " in line or "Exception: " in line]
    return lines[-1] if lines else str(error).partition("\n")[0]
