"""Has the allocators keep freed memory for the next batch, on any thread: fresh pages cost a fifth of a run."""

import ctypes
import os
from contextlib import suppress

from aislemap_app.engines.engine import usable_cores

_CORES_AN_ARENA = 4
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def keep_freed_memory() -> None:
    """Call it before Polars is imported, or a thread started."""
    arenas = -(-usable_cores() // _CORES_AN_ARENA)
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"dirty_decay_ms:10000,narenas:{arenas}")
    with suppress(AttributeError):  # only glibc has `mallopt`
        for option, value in ((_M_TRIM_THRESHOLD, 128 << 20), (_M_MMAP_THRESHOLD, 32 << 20), (_M_ARENA_MAX, arenas)):
            ctypes.CDLL(None).mallopt(option, value)
