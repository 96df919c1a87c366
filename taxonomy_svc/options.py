"""The [taxonomy] settings."""

from typing import Annotated

import msgspec

from aislemap.ports.taxonomy import Method
from aislemap.settings import Section

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class TaxonomySettings(Section, frozen=True):
    model: str = DEFAULT_MODEL  # a name on the Hugging Face hub, or a folder
    method: Method = "blend"
    vectors: str = ""  # a word2vec file for the method wmd, in place of the model's word vectors
    epsilon: Annotated[float, msgspec.Meta(ge=0)] = 0.35  # the method wmd adds a path that is farther than this
    cache: str = ""  # the file that keeps name vectors, in place of one in the home
