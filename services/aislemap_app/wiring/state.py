"""Opens whole installations, to back one up, restore it, or move it to other stores."""

import importlib
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from aislemap.errors import BadInputError, NotFoundError, StateError
from aislemap.privacy.audit import AuditLog
from aislemap.privacy.consent import ConsentLedger
from aislemap.privacy.ledger_copy import keeping_suppressions
from aislemap.privacy.pseudonyms import KEY_NAME, key_file, load_pseudonyms
from aislemap.settings import Settings, make_private
from aislemap.storage import filesystem
from aislemap.storage.copying import copy_files
from aislemap.storage.database import FILE_NAME, database_url, open_database
from aislemap.storage.events import EventLog
from aislemap.storage.events.log import WRITER_LOCK
from aislemap.storage.hbase import HBaseSettings, open_hbase
from aislemap.storage.locks import Locks
from aislemap_app.wiring.catalog import copy_catalog
from aislemap_app.wiring.labeler import embedded_labeler
from aislemap_app.wiring.sensitive import embedded_sensitive_rules
from aislemap_app.workflows.transfer import Copied, Stores, transfer
from crawler_svc.records import Records
from crawler_svc.store_files import OWN_FOLDER, StoreFiles
from extractor_svc.rules import EmbeddedStoreRules, read_store

SCHEMA_MODULES = (
    "aislemap.storage.locks",
    "aislemap.storage.documents",
    "aislemap.storage.published",
    "aislemap.storage.tasks",
    "aislemap.privacy.ledger_schema",
    "aislemap.privacy.audit",
    "aislemap.privacy.purges",
    "aislemap.privacy.consent_index",
    "aislemap.storage.events.tables",
    "aislemap.rpc.job_store",
    "crawler_svc.records",
    "taxonomy_svc.archive",
    "taxonomy_svc.sites.first_release",
    "taxonomy_svc.sites.unknown",
    "profile_svc.database",
    "profile_svc.audience_schema",
    "profile_svc.category_tags",
    "labeler_svc.first_release",
    "recommender_svc.seen",
    "recommender_svc.first_release",
)
_OWN_FILES = (KEY_NAME, "sensitive.toml", "stores/*.toml", f"{OWN_FOLDER}/*.toml")
_MARK, _FORMAT = "backup.json", 1


def backup(settings: Settings, location: str) -> Copied:
    folder = filesystem.location(location)
    if any(folder.glob("*")):
        raise BadInputError(f"{folder} is not empty: name a new folder for each backup")
    if filesystem.is_local(folder):
        make_private(folder)
    source = migrated(settings)
    AuditLog(settings).record("backup", to=folder)
    with _scratch_home(settings, _embedded(folder)) as copy:
        copied = _copy(settings, source, copy)
        copy_files(copy.home, folder, [FILE_NAME])
    own = [path.relative_to(settings.home) for pattern in _OWN_FILES for path in settings.home.glob(pattern)]
    copy_files(settings.home, folder / "home", list(map(str, own)))
    filesystem.write_json(folder / _MARK, datetime.now(UTC), _FORMAT)
    return copied


def restore(settings: Settings, location: str, replace: bool) -> Copied:
    folder = filesystem.location(location)
    if not (folder / _MARK).exists():
        raise NotFoundError(f"{folder} holds no finished backup")
    made = filesystem.read_json(folder / _MARK, datetime, _FORMAT)
    with _scratch_home(settings, _embedded(folder)) as source:
        copy_files(folder, source.home, [FILE_NAME])
        own = [name for name, _ in filesystem.files_under(folder / "home")]
        copy_files(folder / "home", source.home, own)
        copied = _take_over(source, settings, replace, own)
    AuditLog(settings).record("restore", made=made.isoformat())
    return copied


def move(settings: Settings, home: Path, old_root: str, crawler_database: str, replace: bool) -> Copied:
    """With no `crawler_database`, the crawler shares the others'."""
    if not any((home / name).exists() for name in (FILE_NAME, "locks")):
        raise NotFoundError(f"{home} is not a home of aislemap")
    source = Settings(home, {"AISLEMAP_DATA_ROOT": old_root})
    root = filesystem.data_root(settings)
    stays_in_home = filesystem.is_local(root) and root.resolve().is_relative_to(home.resolve())
    if stays_in_home or database_url(source) == database_url(settings):
        raise BadInputError("name the new stores first, in AISLEMAP_DATABASE_URL and AISLEMAP_DATA_ROOT")
    if not open_hbase(source) and not embedded_labeler(source).stores():
        # A cluster names its HBase in its pods' environment, so such a home's labels may be there already.
        source = Settings(home, source.environment | _hbase_of(settings))
    copied = _take_over(source, settings, replace, [KEY_NAME])
    with _scratch_home(settings, _stores_of(settings)) as replica:  # which has no rule files
        for path in sorted(home.glob("stores/*.toml")):
            EmbeddedStoreRules(replica).put(read_store(path))
        if (path := home / "sensitive.toml").exists():
            rules = embedded_sensitive_rules(replica)
            rules.set_rules(f"{rules.rules()}\n{path.read_text(encoding='utf-8-sig')}")
        crawlers = {"AISLEMAP_DATABASE_URL": crawler_database or database_url(settings)}
        crawler = Settings(replica.home, replica.environment | crawlers)
        StoreFiles(crawler).adopt(source)
        if database_url(crawler) != database_url(replica):
            Records(replica).hand_over(Records(crawler))
    return copied


def _take_over(source: Settings, target: Settings, replace: bool, own_files: list[str]) -> Copied:
    """The target's own key and rule files stay; it gets those of the source that it lacks."""
    if (key := key_file(target)).exists():
        source = Settings(source.home, source.environment | {"AISLEMAP_KEY_FILE": str(key)})
    load_pseudonyms(source)
    stores = migrated(source)
    # Opened without its home, whose first-release files, if any, are the source's to migrate.
    with _scratch_home(target, _stores_of(target)) as bare:
        if not replace and _is_in_use(bare, source):
            raise StateError("this installation holds data already: pass --replace to overwrite it")
        with Locks(bare).held(WRITER_LOCK, "a restore"), keeping_suppressions(bare):
            copied = _copy(source, stores, bare)
        EventLog(bare).hide_erased()
    copy_files(source.home, target.home, [name for name in own_files if not (target.home / name).exists()])
    return copied


def _copy(source: Settings, stores: Stores, target: Settings) -> Copied:
    copied = transfer(stores, migrated(target), EventLog(source).frozen)
    if _hbase_of(source) != _hbase_of(target):
        copy_catalog(source, target)
    return copied


def migrated(settings: Settings) -> Stores:
    """Its stores, with every part brought up to date."""
    schemas = [importlib.import_module(module).SCHEMA for module in SCHEMA_MODULES]
    return Stores(open_database(settings, *schemas), filesystem.data_root(settings))


def _is_in_use(target: Settings, source: Settings) -> bool:
    migrated(target)
    if EventLog(target).revision() or ConsentLedger(target).version():
        return True
    shares_labels = open_hbase(target) and _hbase_of(target) == _hbase_of(source)
    return not shares_labels and bool(embedded_labeler(target).stores())


def _embedded(backup_folder: Path) -> dict[str, str]:
    return {"AISLEMAP_DATA_ROOT": str(backup_folder / "files")}


def _hbase_of(settings: Settings) -> dict[str, str]:
    hbase = msgspec.structs.asdict(settings.section("hbase", HBaseSettings))
    return {f"AISLEMAP_HBASE_{name.upper()}": str(value) for name, value in hbase.items()}


def _stores_of(settings: Settings) -> dict[str, str]:
    return _hbase_of(settings) | {
        "AISLEMAP_DATABASE_URL": database_url(settings),
        "AISLEMAP_DATA_ROOT": str(filesystem.data_root(settings)),
    }


@contextmanager
def _scratch_home(beside: Settings, environment: dict[str, str]) -> Iterator[Settings]:
    with tempfile.TemporaryDirectory(dir=beside.folder("scratch")) as home:
        yield Settings(Path(home), environment)
