import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import f1_score
from sklearn.svm import LinearSVC

from aislemap.formats.text import words
from aislemap.ports.sites import Page
from taxonomy_svc.sites import svm
from taxonomy_svc.sites.evaluation import scored
from taxonomy_svc.sites.features import _PLAIN, Place, extract
from taxonomy_svc.sites.languages import language_blocks
from taxonomy_svc.sites.reading import read_page
from taxonomy_svc.sites.training import fit, gathered, gini_text, relevance_frequency, stratified_folds
from tests.sites import samples

ENGLISH = "The weather in the mountains was cold this morning, and we walked slowly down to the village. " * 3
CZECH = "Počasí na horách bylo dnes ráno velmi chladné, a tak jsme pomalu sešli dolů do vesnice. " * 3


def features(*htmls, url=""):
    return extract([read_page(Page("", html)) for html in htmls], [url] * len(htmls))


def keys(html, place, url=""):
    found = features(html, url=url)
    return set(found.keys[found.span(place)].tolist())


def test_each_place_is_read_and_code_is_not():
    text = read_page(
        Page(
            "",
            '<title>T</title><META NAME="Keywords" content="K"><meta property="og:description" content="D">'
            "<style>css</style><h1>H<a>L</a></h1><script>code()</script><svg><title>icon</title></svg>one<p>two",
        )
    )
    assert [part.split() for part in text] == [["T"], ["K"], ["D"], ["H", "L"], ["L"], ["H", "L", "one", "two"]]


def test_languages_are_told_apart_by_block():
    main, blocks = language_blocks(ENGLISH * 2 + "\x07" + CZECH)
    assert main == "en"
    assert [language for language, _ in blocks] == ["en", "cs"]
    assert "vesnice" in blocks[1][1] and "vesnice" not in blocks[0][1]


def test_features_are_stems_tagged_by_place_and_language():
    assert keys(ENGLISH + "LearnNiNg", Place.BODY) != keys(ENGLISH, Place.BODY)
    assert keys(ENGLISH + "LEARNING the", Place.BODY) == keys(ENGLISH + "learns", Place.BODY)
    assert keys(ENGLISH + "hotel", Place.BODY).isdisjoint(keys(CZECH + "hotel", Place.BODY))
    titled = "<title>village</title>" + ENGLISH
    assert len(keys(titled, Place.TITLE) - keys(titled, Place.BODY)) == 1


@given(st.text("aZ09 _-.,'=\t\x1c\xa0éČß’„…ｆ①手机"))
def test_blanking_punctuation_changes_no_word(text):
    """Stored models know words only by their hashes."""
    assert words(text.encode().translate(_PLAIN).decode()) == words(text)


def test_urls_share_their_n_grams():
    casino = keys("", Place.URL, "https://www.bigcasino.test")
    assert len(casino & keys("", Place.URL, "casinoland.test")) > len(casino & keys("", Place.URL, "shoes.test"))


def test_gini_text_and_relevance_frequency_follow_their_formulas():
    pages_with = sparse.csr_array(np.array([[4.0, 2], [0, 2]]))
    assert gini_text(pages_with, np.array([4, 8])) == pytest.approx([1, (2 / 4 * 0.5) ** 2 + (2 / 8 * 0.5) ** 2])
    assert relevance_frequency(np.array([6.0, 3]), np.array([0.0, 2])) == pytest.approx([3, math.log2(3.5)])


@pytest.mark.parametrize("seed", range(5))
def test_the_svm_agrees_with_liblinear(seed, monkeypatch):
    monkeypatch.setattr(svm, "TOLERANCE", 1e-4)
    random, pages, group_weights = np.random.default_rng(seed), 60, np.array([0.6, 0.8], np.float32)
    counts = random.poisson(0.3, (pages, 2, 20)) * np.kron(np.eye(2), np.ones(10))  # each group has its own features
    relevance, unknown = random.uniform(1, 4, 20).astype(np.float32), random.uniform(0, 2, (pages, 2))
    positive = counts[:, 0, :3].sum(axis=1) + random.normal(0, 0.5, pages) > 1
    trainer = svm.Trainer(sparse.csr_array(counts.reshape(-1, 20)), unknown.ravel(), group_weights)
    ours = trainer.fit(relevance**2, positive)

    weighted = counts * relevance
    scales = group_weights / np.sqrt((weighted**2).sum(axis=2) + unknown)
    theirs = LinearSVC(C=svm.COST, intercept_scaling=svm.BIAS_SQUARE**0.5, tol=1e-8)
    theirs.fit((weighted * scales[:, :, None]).sum(axis=1), positive)
    assert ours.weights / relevance == pytest.approx(theirs.coef_[0], abs=2e-3)
    assert ours.intercept == pytest.approx(theirs.intercept_[0], abs=2e-3)


@pytest.fixture(scope="module")
def examples():
    pages = samples.pages()
    return gathered([features(*(page.html for page in pages))], [page.label for page in pages])


def test_selection_keeps_the_features_that_tell_categories_apart(examples, monkeypatch):
    monkeypatch.setattr("taxonomy_svc.sites.training.MAX_FEATURES", 100)
    model = fit(examples, "published")
    assert len(model.keys) == 100
    assert [label for label, _ in model.decide(model.margins(examples.features))] == examples.labels.tolist()


@pytest.fixture(scope="module")
def model(examples):
    return fit(examples, "phrases")


@given(st.lists(st.text() | st.sampled_from([page.html for page in samples.pages(1)]), min_size=1, max_size=4))
def test_a_pages_scores_do_not_depend_on_its_batch(model, htmls):
    alone = np.concatenate([model.margins(features(html)).scores for html in htmls])
    assert model.margins(features(*htmls)).scores == pytest.approx(alone, abs=1e-5)


@given(st.lists(st.sampled_from("abc"), min_size=1), st.integers(2, 5))
def test_folds_share_each_label_evenly(labels, folds):
    fold = stratified_folds(labels, folds)
    for label in set(labels):
        assert np.ptp(np.bincount(fold[np.array(labels) == label], minlength=folds)) <= 1


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["a", "b", "c", "none"])), min_size=1))
def test_macro_f1_agrees_with_scikit_learn(pairs):
    truth, answers = zip(*pairs, strict=True)
    expected = f1_score(truth, answers, labels=sorted(set(truth)), average="macro", zero_division=0)
    assert scored(truth, answers, 0, 0).macro_f1 == pytest.approx(expected)
