"""What a purge leaves in the files of a real HBase, which tests/infra/servers/hbase.sh runs."""

import os
import sqlite3
from contextlib import closing

import pytest

from aislemap.settings import Settings
from aislemap.storage.hbase import open_hbase
from aislemap_app.wiring.profile import embedded_profile
from tests.conftest import REPOSITORY
from tests.infra.fixtures import hbase_environment  # noqa: F401
from tests.profile.world import PHONES, Event, commit, crowd, files_holding, weights

pytestmark = [pytest.mark.hbase, pytest.mark.usefixtures("hbase_environment")]


def in_hbase(needle):
    folder = REPOSITORY / ".tools" / "hbase" / f"run-{os.environ['AISLEMAP_HBASE_PORT']}" / "data"
    return any(needle in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_erased_facts_are_unreadable_in_hbases_files():
    settings = Settings()
    commit(settings, [*crowd("s", 20, Event("")), Event("gone")])
    profiles, _, privacy = embedded_profile(settings)
    pseudonym, hbase = profiles.profile("gone").subscriber, open_hbase(settings)
    (cell,) = hbase.rows("facts", [pseudonym[:2].encode()])[pseudonym[:2].encode()].values()
    with closing(sqlite3.connect(settings.home / "state.sqlite")) as database:
        ((secret,),) = database.execute("SELECT secret FROM profile_segment_keys")
    receipt = privacy.erase("gone")
    privacy.purge()
    assert privacy.receipt(receipt.receipt).purged_at
    assert PHONES in weights(profiles, "s1")
    assert in_hbase(cell), "the search sees what HBase keeps"
    assert not any(map(in_hbase, (pseudonym.encode(), bytes.fromhex(pseudonym)[:8], secret)))
    assert not files_holding(settings.home, secret.hex()), "the cell's key is gone"
    assert all(cell not in cells.values() for page in hbase.scan("facts") for _, cells in page)


def test_receipts_stay_open_while_hbase_may_hold_the_first_releases_table():
    settings = Settings()
    hbase, privacy = open_hbase(settings), embedded_profile(settings).privacy
    hbase.ensure_table("profiles", {"f": {}})
    receipt = privacy.erase("gone")
    for _ in range(2):
        privacy.purge()
        assert (hbase.has_table("profiles"), privacy.receipt(receipt.receipt).purged_at) == (False, None)


def test_a_lost_table_is_folded_afresh():
    settings = Settings()
    commit(settings, [Event("a")])
    embedded_profile(settings).profiles.fold()
    open_hbase(settings).call(lambda connection: connection.delete_table("facts", disable=True))
    assert PHONES in weights(embedded_profile(settings).profiles, "a")
