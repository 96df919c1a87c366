from aislemap.ports.recommender import MatchOptions, NextOptions, SearchOptions
from aislemap.settings import Settings
from aislemap_app.wiring.recommender import open_recommender

STORING = """
import polars as pl
from aislemap.settings import Settings
from aislemap_app.wiring.profile import open_privacy
from aislemap_app.wiring.recommender import open_recommender

recommender = open_recommender(Settings())
recommender.index([pl.DataFrame({"id": ["1", "2"], "title": ["red kettle", "blue tea"]})], "docs")
recommender.train_next(pl.DataFrame({"session": ["1", "1"], "user": "ann", "item": ["a", "b"]}))
recommender.import_records("jobs", pl.DataFrame({"id": ["j1", "j2"], "title": ["cook", "data analyst"]}))
open_privacy(Settings()).grant(["ann"])
recommender.feedback("ann", "j1", None, "jobs")
"""


def test_indexes_models_records_and_what_was_seen_are_moved_in(either_database, first_release, home):
    first_release(STORING, python=True)
    recommender = open_recommender(Settings())
    assert [one.id for one in recommender.search(["red kettle"], SearchOptions("docs"))[0]] == ["1"]
    assert recommender.index([{"id": 3, "title": "kettle"}], "docs").total == 3
    assert [one.id for one in recommender.search(["red kettle"], SearchOptions("docs"))[0]] == ["1", "3"]
    assert recommender.predict_next([["a"]], NextOptions(top=1))[0][0].id == "b"
    assert recommender.match("", MatchOptions("jobs"), ["analyst"])[0].id == "j2"
    assert [one.id for one in recommender.held_about("ann")] == ["j1", "a", "b"]
    assert not (home / "recommender").exists()
