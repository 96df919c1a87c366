import re
from pathlib import Path

from extractor_svc.extractor import Extractor
from extractor_svc.rules import load_stores


def test_rarer_shapes_give_their_items_and_decoys_give_none(settings):
    shapes = Path(__file__).with_name("url_shapes.txt").read_text(encoding="utf-8").splitlines()[1:]
    expected = {re.sub("[<>]", "", shape): list(dict.fromkeys(re.findall("<(.*?)>", shape))) for shape in shapes}
    found = Extractor(load_stores(settings)).extract(list(expected))["item_ids"].to_list()
    assert dict(zip(expected, found, strict=True)) == expected
