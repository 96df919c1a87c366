"""Moves the first release's domains and model from the home's `sites` folder to the file store."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from aislemap.settings import Settings
from aislemap.storage.database import Database, Schema
from aislemap.storage.published import Published

_PUBLISHED_AS = {"domains.parquet": "site-domains", "model.safetensors": "site-model"}


def _move_files(_: Database, settings: Settings) -> Iterator[Path]:
    if not (old := settings.home / "sites").is_dir():
        return
    for file, name in _PUBLISHED_AS.items():
        if (old / file).exists():
            with Published(settings, name).publishing() as folder:
                shutil.copyfile(old / file, folder / file)
    yield old


SCHEMA = Schema("sites", [_move_files])
