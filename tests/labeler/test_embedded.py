import pytest

from aislemap.errors import StateError
from labeler_svc import segments
from labeler_svc.embedded import EmbeddedLabeler
from tests.labeler.contract import PHONE, TEA, LabelerContract, found, items


class TestEmbedded(LabelerContract):
    @pytest.fixture
    def labeler(self, tmp_path, monkeypatch):
        monkeypatch.setattr(segments, "MERGE_ROWS", 300)
        return EmbeddedLabeler(tmp_path)


def test_another_process_sees_a_change_at_once(tmp_path):
    reader, writer = EmbeddedLabeler(tmp_path), EmbeddedLabeler(tmp_path)
    for label in (PHONE, TEA):
        writer.upsert("jd", items(("1", label)))
        assert found(reader, "jd", "1") == [label]


def test_segments_stay_few(tmp_path):
    labeler = EmbeddedLabeler(tmp_path)
    for number in range(60):
        labeler.upsert("jd", items((str(number), PHONE)))
    assert len(list(tmp_path.glob("*.ids"))) <= 4


def test_a_lost_file_is_an_error_and_not_a_missing_label(tmp_path):
    EmbeddedLabeler(tmp_path).upsert("jd", items(("1", PHONE)))
    next(tmp_path.glob("*.ids")).unlink()
    with pytest.raises(StateError, match="damaged"):
        found(EmbeddedLabeler(tmp_path), "jd", "1")
