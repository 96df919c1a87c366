"""The [taxonomy] settings."""

from typing import Annotated

import msgspec

from aislemap.ports.taxonomy import Method
from aislemap.settings import Section

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_SECOND_MODEL = "ibm-granite/granite-embedding-107m-multilingual"
_REVISIONS = {
    DEFAULT_MODEL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    DEFAULT_SECOND_MODEL: "d6cffd338414d6a1c1f5decfad5fec62eebc90d5",
}


def pinned(model: str) -> str:
    """NAME@REVISION for a default model: the matcher's weights fit only the revision that they were trained with."""
    return f"{model}@{_REVISIONS[model]}" if model in _REVISIONS else model


class TaxonomySettings(Section, frozen=True):
    model: str = DEFAULT_MODEL  # NAME or NAME@REVISION on the Hugging Face hub, or a folder
    second_model: str = ""  # the matcher's other opinion; unset, it is the default one only beside the default `model`
    method: Method = "blend"
    vectors: str = ""  # a word2vec file for the method wmd, in place of the model's word vectors
    epsilon: Annotated[float, msgspec.Meta(ge=0)] = 0.35  # the method wmd adds a path that is farther than this
    cache: str = ""  # the file that keeps name vectors, in place of one in the home

    @property
    def models(self) -> tuple[str, str]:
        """Whoever names a model of their own may have no network, so nothing else is then fetched."""
        return self.model, self.second_model or (DEFAULT_SECOND_MODEL if self.model == DEFAULT_MODEL else self.model)
