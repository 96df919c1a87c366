import pytest

from aislemap_app.wiring.taxonomy import open_taxonomy


@pytest.fixture(autouse=True)
def shared_vectors(home, monkeypatch, tmp_path_factory):
    """Each name goes through the model once in a test run."""
    monkeypatch.setenv("AISLEMAP_TAXONOMY_CACHE", str(tmp_path_factory.getbasetemp() / "vectors.sqlite"))


@pytest.fixture
def taxonomy(shared_vectors, settings):
    return open_taxonomy(settings)
