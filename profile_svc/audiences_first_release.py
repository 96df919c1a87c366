"""Moves the first release's folder `audiences/` into the database and the file store."""

import os
from datetime import datetime
from pathlib import Path

import msgspec
import polars as pl

from aislemap.ports.profile import Audience, Rule
from aislemap.privacy.instants import microseconds
from aislemap.settings import Settings
from aislemap.storage import filesystem
from aislemap.storage.database import Database
from aislemap.storage.parquet import scan_parquet
from profile_svc.audience_lists import Lists
from profile_svc.rules import fingerprint

_FORMAT = 1


class _Audience(msgspec.Struct):
    name: str
    rule: Rule | None
    saved: datetime


class _Saved(msgspec.Struct):
    audience: _Audience
    members: str = ""


def move_in(database: Database, settings: Settings) -> list[Path]:
    folder, lists = settings.home / "audiences", Lists(settings)
    if not folder.is_dir():
        return []
    audiences, segments = {}, {}
    for path in sorted(folder.glob("*.json")):
        saved = filesystem.read_json(path, _Saved, _FORMAT)
        name, rule, time = msgspec.structs.astuple(saved.audience)
        audiences[name], segments[name] = Audience(name, rule, time, microseconds(time)), path.stem
        members = saved.members and lists.write(
            scan_parquet(folder / "members" / f"{saved.members}.parquet", _FORMAT).select("subscriber").collect()
        )
        text = rule and msgspec.json.encode(rule).decode()
        database.execute(
            "INSERT INTO audiences VALUES (?, ?, ?, ?, ?)", name, text, members, microseconds(time), path.stem
        )
    for path in sorted(folder.glob("exported/*/*.parquet")):
        rows = scan_parquet(path, _FORMAT).collect()
        for recipient, name, time in rows.select("recipient", "audience", "stored").head(1).iter_rows():
            is_unchanged = name in audiences and audiences[name].saved <= time
            definition = fingerprint(audiences[name], audiences.__getitem__) if is_unchanged else path.stem
            sent = lists.write(rows.select("subscriber", entry=pl.lit(None, pl.String)))
            database.execute(
                "INSERT INTO audience_exports VALUES (?, ?, ?, ?, ?, '', ?, ?, 1)",
                *(os.urandom(12).hex(), recipient, name, segments.get(name, ""), definition, sent, microseconds(time)),
            )
    return [folder]
