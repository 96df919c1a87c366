import random
import re
from pathlib import Path

from extractor_svc.extractor import Extractor
from extractor_svc.rules import shipped_stores
from extractor_svc.shortcut import only_item


def test_rarer_shapes_give_their_items_and_decoys_give_none():
    shapes = Path(__file__).with_name("url_shapes.txt").read_text(encoding="utf-8").splitlines()[1:]
    expected = {re.sub("[<>]", "", shape): list(dict.fromkeys(re.findall("<(.*?)>", shape))) for shape in shapes}
    found = Extractor(shipped_stores()).extract(list(expected))["item_ids"].to_list()
    assert dict(zip(expected, found, strict=True)) == expected


def all_shapes():
    folder = Path(__file__).parent
    shapes = re.sub("[<>]", "", (folder / "url_shapes.txt").read_text(encoding="utf-8")).splitlines()[1:]
    return shapes + [line.split("\t")[0] for line in (folder / "urls.tsv").read_text(encoding="utf-8").splitlines()[1:]]


def test_the_shortcut_for_one_url_agrees_with_the_batch():
    extractor, chance = Extractor(shipped_stores()), random.Random(1)
    urls = all_shapes()
    for url in urls * 10:
        at = chance.randrange(len(url) + 1)
        urls.append(url[:at] + chance.choice([*"/?&=.,;:_-@0aA", "%2F", "%3D", "%E4%B8%AD", "%41", ""]) + url[at:])
    answered = 0
    for url, (store, item_ids) in zip(urls, extractor.extract(urls).rows(), strict=True):
        if found := only_item(extractor, url):
            answered += 1
            assert found == (store or "", ",".join(item_ids)), url
    assert answered > len(urls) * 0.6


def test_repeated_urls_give_what_each_gives_alone():
    extractor, urls = Extractor(shipped_stores()), all_shapes()
    assert extractor.extract(urls * 60).rows() == extractor.extract(urls).rows() * 60
