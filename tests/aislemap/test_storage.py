import hmac

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aislemap.errors import BadInputError, StateError
from aislemap.privacy.pseudonyms import Pseudonyms
from aislemap.settings import Endpoints, Settings
from aislemap.storage import filesystem


def test_a_failed_write_leaves_the_old_file(tmp_path):
    filesystem.write_json(tmp_path / "a", [1], 1)
    with pytest.raises(ZeroDivisionError), filesystem.writing(tmp_path / "a") as file:
        file.write(bytes(1 // 0))
    assert filesystem.read_json(tmp_path / "a", list[int], 1) == [1]
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_a_newer_format_is_refused(tmp_path):
    filesystem.write_json(tmp_path / "a", [1], 2)
    with pytest.raises(StateError, match="upgrade"):
        filesystem.read_json(tmp_path / "a", list[int], 1)


def test_variables_override_the_file_and_a_misspelt_setting_is_named(tmp_path):
    (tmp_path / "config.toml").write_text('[endpoints]\nall = "a:1"\nlabeler = "b:1"\n[other]\nlabeller = "c"')
    settings = Settings(tmp_path, {"AISLEMAP_ENDPOINTS_LABELER": "c:1"})
    assert (settings.endpoint("labeler"), settings.endpoint("profile")) == ("c:1", "a:1")
    with pytest.raises(BadInputError, match="labeller"):
        settings.section("other", Endpoints)


@given(st.binary(min_size=32, max_size=100), st.lists(st.binary()))
def test_pseudonyms_are_hmac_sha256(key, subscribers):
    expected = [hmac.new(key, one, "sha256").hexdigest() for one in subscribers]
    assert Pseudonyms(key).of_many(subscribers) == expected
    assert Pseudonyms(key).of_column(pl.Series(subscribers, dtype=pl.Binary)).to_list() == expected
