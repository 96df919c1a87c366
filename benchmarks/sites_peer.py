"""The usual way to categorise pages: TF-IDF and a linear SVM in scikit-learn. `train|classify PAGES MODEL`."""

import json
import sys
from typing import Any

import joblib
from selectolax.lexbor import LexborHTMLParser
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC


def text_of(html: str) -> str:
    tree = LexborHTMLParser(html)
    tree.strip_tags(["script", "style"])
    return tree.text(separator=" ")


def trained(texts: list[str], labels: list[str]) -> Any:
    return make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC()).fit(texts, labels)


def main(action: str, pages_path: str, model_path: str) -> None:
    with open(pages_path, encoding="utf-8") as file:  # noqa: PTH123
        pages = [json.loads(line) for line in file]
    texts = [text_of(page["html"]) for page in pages]
    if action == "train":
        joblib.dump(trained(texts, [page["label"] for page in pages]), model_path)
    else:
        labels = joblib.load(model_path).predict(texts)
        print("\n".join(f"{page['id']}\t{label}" for page, label in zip(pages, labels, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
