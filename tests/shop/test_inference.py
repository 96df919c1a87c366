import random

import numpy as np
import polars as pl

from aislemap.errors import UnavailableError
from labeler_svc import inference
from tests.shop.exports import HOST

KINDS = {
    "Clothing > Tops > Hoodies": "hoodie",
    "Clothing > Tops > Shirts": "shirt",
    "Kitchen > Mugs": "mug",
    "Kitchen > Kettles": "kettle",
    "Garden > Hoses": "hose",
}
STYLES = ("Red", "Blue", "Large", "Small", "Classic", "Modern", "Striped", "Plain")
KNOWN = [(f"{style} {noun}", label) for label, noun in KINDS.items() for style in STYLES]
KNOWN += [(f"{style} cotton top", label) for label in list(KINDS)[:2] for style in STYLES]


def infer(examples, titles, embed=None):
    frame = pl.DataFrame(examples, ["title", "label"], orient="row")
    return inference.inferred_labels(frame.iter_slices(20), pl.Series(titles), embed).to_list()


def test_a_sure_label_a_safe_ancestor_or_none():
    titles = ["Green hoodie XL", "Green cotton top", "Quantum flux capacitor", "Green hoodie XL"]
    assert infer(KNOWN, titles) == ["Clothing > Tops > Hoodies", "Clothing > Tops", None, "Clothing > Tops > Hoodies"]


def test_no_leaf_is_guessed_where_the_examples_own_guesses_fail():
    labels = [label for _, label in KNOWN[:40] * 5]
    random.Random(1).shuffle(labels)
    examples = [
        (f"{title} {number}", label)
        for number, ((title, _), label) in enumerate(zip(KNOWN[:40] * 5, labels, strict=True))
    ]
    assert not set(infer(examples, [title for title, _ in KNOWN[:25]])) & set(KINDS)


def test_a_large_catalogue_gives_the_examples_that_bear_on_the_titles(monkeypatch):
    monkeypatch.setattr(inference, "MAX_EXAMPLES", 30)
    others = [(f"Widget {number}", f"Parts > Part {number}") for number in range(100)]
    assert infer([*others, *KNOWN], ["Kettle"]) == ["Kitchen > Kettles"]


def test_meaning_helps_where_spelling_cannot_and_is_done_without_if_it_must(monkeypatch, caplog):
    def embed(texts):
        nouns = [(noun, "teapot") if noun == "kettle" else (noun,) for noun in KINDS.values()]
        return np.array([[any(word in text for word in words) for words in nouns] for text in texts], np.float32)

    def offline(texts):
        raise UnavailableError("no network")

    monkeypatch.setattr(inference, "MIN_UNSURE", 1)
    assert infer(KNOWN, ["Teapot", "Green mug"], embed) == ["Kitchen > Kettles", "Kitchen > Mugs"]
    assert infer(KNOWN, ["Teapot", "Green mug"], offline) == [None, "Kitchen > Mugs"]
    assert "spelling alone" in caplog.text


def test_an_import_marks_its_guesses_and_a_real_category_outranks_them(import_text, catalogue):
    known = "".join(f"{number},{title},{label}\n" for number, (title, label) in enumerate(KNOWN))
    summary = import_text(f"id,title,category\n{known}a,Green mug,\nb,Flux capacitor,\n0,Red hoodie,\n", store=HOST)
    assert (summary.inferred, summary.skipped) == (1, 1)
    assert {key: item["category"] for key, item in catalogue(HOST).items() if "inferred" in item} == {
        "a": "Kitchen > Mugs"
    }

    import_text("id,title\na,Green kettle\n0,Red kettle\n", store=HOST)
    items = catalogue(HOST)
    assert (items["a"]["category"], items["0"]["category"]) == ("Kitchen > Kettles", KNOWN[0][1])
    import_text("id,title,category\na,Green kettle,Garden > Hoses\n", store=HOST)
    assert not any("inferred" in item for item in catalogue(HOST).values())
