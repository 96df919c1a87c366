"""Two replicas that share only the database and the file store."""

import pytest

from aislemap.ports.recommender import NextOptions, SearchOptions
from aislemap.settings import Settings
from aislemap_app.wiring.labeler import embedded_labeler
from aislemap_app.wiring.recommender import open_recommender
from tests.labeler.contract import PHONE, TEA, found, items


@pytest.fixture
def replicas(tmp_path):
    (tmp_path / "key").write_bytes(bytes(range(32)))
    shared = {
        "AISLEMAP_DATABASE_URL": f"sqlite://{tmp_path}/state.sqlite",
        "AISLEMAP_DATA_ROOT": f"memory://{tmp_path.name}",
        "AISLEMAP_KEY_FILE": str(tmp_path / "key"),
    }
    return [Settings(tmp_path / name, shared) for name in ("one", "other")]


def test_labelers_see_each_others_changes(replicas):
    one, other = map(embedded_labeler, replicas)
    for writer, reader, label in ((one, other, PHONE), (other, one, TEA), (one, other, PHONE)):
        writer.upsert("jd", items(("1", label)))
        assert found(reader, "jd", "1") == [label]


def test_recommenders_do_too_and_keep_no_views_on_their_disks(replicas):
    one, other = map(open_recommender, replicas)
    for number, (writer, reader) in enumerate(((one, other), (other, one))):
        writer.index([{"id": number, "title": "tea"}])
        assert len(reader.search(["tea"], SearchOptions())[0]) == number + 1
        writer.train_next([{"user": "ann", "item": item} for item in ("a", f"b{number}")])
        assert reader.predict_next([["a"]], NextOptions(top=1))[0][0].id == f"b{number}"
    assert not [path for replica in replicas for path in replica.home.rglob("next/*/*/model")]
