"""Which files a layout fits, and what is said of those that it does not."""

import json

import pytest

from aislemap.errors import BadInputError
from extractor_svc.reading.inspection import Inspector
from extractor_svc.reading.preview import preview
from tests.extractor.reading import SHOP, layout_of, read, saved
from tests.extractor.sample_logs import (
    BLUE_COAT,
    BLUE_COAT_FIELDS,
    CLOUDFLARE,
    COMBINED,
    COMMON,
    HOST,
    IP,
    LOGS,
    PATH,
    SECONDS,
)

PRESET_LOGS = {name: LOGS[name][1] for name in ("squid", "alb", "cloudflare", "zeek", "eve")}
PRESET_LOGS |= {"combined": [COMBINED], "w3c": LOGS["blue coat"][1]}
PRESET_LOGS |= {"dnsmasq": [f"Dec 13 10:00:01 dnsmasq[462]: query[A] {HOST} from {IP}"]}


@pytest.mark.parametrize("right", PRESET_LOGS)
def test_any_wrong_preset_is_refused_and_names_the_right_one(tmp_path, right):
    path = saved(tmp_path, PRESET_LOGS[right])
    for wrong in PRESET_LOGS.keys() - {right}:
        with pytest.raises(BadInputError, match=f"it fits --layout {right}") as refusal:
            Inspector(layout_of(tmp_path, wrong, host=HOST)).fitted(str(path))
        assert IP not in str(refusal.value)


def test_files_in_different_formats_each_get_their_own_fit(tmp_path):
    inspector = Inspector(layout := layout_of(tmp_path, "combined", host=HOST))
    for line in [COMMON, COMBINED, COMBINED, f"{HOST} {COMBINED}", COMBINED, COMMON]:
        path = str(saved(tmp_path, [line]))
        assert inspector.fitted(path) == Inspector(layout).fitted(path)


def test_a_few_scanners_urls_do_not_hide_that_a_log_names_no_host(tmp_path):
    lines = [COMBINED, COMBINED.replace(PATH, "http://probe.example/"), COMBINED]
    with pytest.raises(BadInputError, match="--host"):
        read(saved(tmp_path, lines), layout_of(tmp_path, "combined"))


def test_a_dry_run_shows_each_first_record_or_its_problem(tmp_path):
    lines = [BLUE_COAT_FIELDS, BLUE_COAT.replace(HOST, "a.example"), "cut short", BLUE_COAT.replace("2026", "2099")]
    shown = preview(str(saved(tmp_path, [*lines, BLUE_COAT])), layout_of(tmp_path, "w3c"), SHOP, 3)
    assert shown.select("line", "code", "problem").rows() == [
        (2, -1, ""),
        (3, None, "too few fields"),
        (4, 0, "a time over a day ahead of the clock"),
    ]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("squid", f"{SECONDS}.000 0 {IP} NONE_NONE/000 0 - error:transaction-end-before-headers - HIER_NONE/- -"),
        ("combined", f'{IP} - - [13/Dec/2026:11:00:01 +0100] "\\x16\\x03\\x01" 400 0 "-" "-"'),
        (
            "cloudflare",
            json.dumps(CLOUDFLARE | {"EdgeStartTimestamp": SECONDS, "ClientRequestSource": "edgeWorkerFetch"}),
        ),
    ],
)
def test_a_quiet_hours_log_with_no_visit_still_fits(tmp_path, source, line):
    records, report = read(saved(tmp_path, [line]), layout_of(tmp_path, source))
    assert (records.height, report.passed_over) == (0, 1)


@pytest.mark.parametrize("name", ["_", "localhost:80"])
def test_a_default_servers_name_is_no_host(tmp_path, name):
    with pytest.raises(BadInputError, match="--host"):
        read(saved(tmp_path, [f"{name} {COMBINED}"]), layout_of(tmp_path, "combined"))
