"""Starts on a run's logs before the rest is loaded. Nothing that this imports may need Polars or NumPy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from aislemap.privacy.sensitive_rules import domain_of, listed, shipped_rules
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap_app.engines.engine import usable_cores
from extractor_svc.layouts import Layout
from extractor_svc.reading.head_start import STRETCH_BYTES, HeadStart
from extractor_svc.rules import EmbeddedStoreRules

_MOST_LISTED = 1000  # of a folder's files
_MOST_THREADS = 4  # which fill their memory before the libraries are loaded


@contextmanager
def head_start(settings: Settings, paths: Sequence[str], layout: Layout) -> Iterator[HeadStart | None]:
    local = [filesystem.location(path) for path in paths if "://" not in path]
    files = sorted({file.resolve() for path in local for file in _large_files(path)})
    if not files or usable_cores() == 1:
        yield None
        return
    domains = {domain for store in EmbeddedStoreRules(settings).all().values() for domain in store.domains}
    domains |= {domain_of(host) for topic in shipped_rules().topics.values() for host in listed(topic.hosts)}
    started = HeadStart(files, layout, sorted(domains), min(usable_cores() - 1, _MOST_THREADS))
    try:
        yield started
    finally:
        started.stop()


def _large_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.is_file() and path.stat().st_size > STRETCH_BYTES else []
    found = islice(filesystem.files_under(path), _MOST_LISTED)
    return [path / name for name, status in found if status.st_size > STRETCH_BYTES]
