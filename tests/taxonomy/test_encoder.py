"""The NumPy encoder, and the record of what the matcher's weights were made from."""

import json
from pathlib import Path

import pytest

from aislemap.errors import BadInputError
from taxonomy_svc.embeddings import model_folder
from taxonomy_svc.encoder import Encoder
from taxonomy_svc.matching.network import shipped
from taxonomy_svc.options import DEFAULT_MODEL, DEFAULT_SECOND_MODEL, TaxonomySettings, pinned

# The first 24 numbers of each unit vector, as sentence-transformers gives them with PyTorch.
REFERENCE = json.loads(Path(__file__).with_name("reference_vectors.json").read_text(encoding="utf-8"))


def assert_gives_the_reference(folder, model):
    vectors = Encoder(folder).encode(list(REFERENCE[model]))
    for vector, expected in zip(vectors, REFERENCE[model].values(), strict=True):
        assert vector[:24] == pytest.approx(expected, abs=5e-4)


def with_pooling(folder, config):
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        (folder / name).symlink_to(model_folder(DEFAULT_SECOND_MODEL) / name)
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("model", [DEFAULT_MODEL, DEFAULT_SECOND_MODEL])
def test_the_pinned_revision_gives_the_reference_vectors(model):
    assert pinned(model) == f"{model}@{model_folder(model).name}"
    assert_gives_the_reference(model_folder(model), model)


def test_the_current_pooling_key_is_read(tmp_path):
    assert_gives_the_reference(with_pooling(tmp_path, {"pooling_mode": "cls"}), DEFAULT_SECOND_MODEL)


@pytest.mark.parametrize("config", [{"pooling_mode": ["cls", "max"]}, {"pooling_mode_max_tokens": True}])
def test_a_pooling_that_we_lack_is_refused(tmp_path, config):
    with pytest.raises(BadInputError, match=r"pools by .*max"):
        Encoder(with_pooling(tmp_path, config))


def test_the_weights_name_their_models_features_and_data():
    networks, provenance = shipped()
    assert provenance.models == list(map(pinned, TaxonomySettings().models))
    assert [len(each.features) for each in networks] == [len(each.layers.hidden) for each in networks]
    assert len(provenance.training_data["marketplaces.txt"]) == 64


def test_a_model_of_ones_own_fetches_no_other():
    assert TaxonomySettings(model="/models/mini").models == ("/models/mini", "/models/mini")
