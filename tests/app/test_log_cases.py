"""Small real-looking logs that were once misread, each with its preset and with the layout that a user wrote."""

from pathlib import Path

import polars as pl
import pytest

from aislemap.errors import BadInputError
from aislemap.ports.extractor import FIXED, LabelOptions
from aislemap.ports.privacy import ConsentSource
from aislemap_app.wiring.runs import label_logs
from aislemap_app.workflows.label.run import LabelRequest
from extractor_svc.layouts import load_layout
from tests.app.logs import events, import_items, outcomes, write

CASES = Path(__file__).with_name("log_cases")
ITEMS = ["100001", "100002", "100003", "100004", "100200300", "100200301"]
FOUR = {"labelled": 4}
SQUID_EXTENDED = (
    "logformat extended %ts.%03tu %6tr %>a %>p %Ss/%03>Hs %<st %>st %<sh %>sh %st %rm %ru %rv %[un %Sh/%<a %<p %mt"
    ' %{Referer}>h %ssl::>sni "%{Cookie}>h" "%{User-Agent}>h" "%{Host}>h"'
)


def seconds(minute, first=1):
    return [f"{minute}:0{second}" for second in range(first, first + 4)]


def label(settings, log, layout, consent="all", **options):
    import_items(settings, [("jd", item, "Home > Pans") for item in ITEMS])
    source = str((CASES / log).with_name(layout)) if layout.endswith(".toml") else layout
    request = LabelRequest(
        [str(CASES / log)], load_layout(source, **options), LabelOptions(ConsentSource(str(consent)), [FIXED])
    )
    return label_logs(settings, request, "local", 1)


@pytest.mark.parametrize(
    ("log", "layouts", "options", "expected", "times"),
    [
        ("alb-client-port/alb.log", ["alb", "layout.toml"], {}, FOUR, seconds("10:00")),
        ("combined-no-host/access.log", ["combined", "layout.toml"], {"host": "item.jd.com"}, FOUR, seconds("02:00")),
        (
            "combined-zone-offset/access.log",
            ["combined", "layout.toml", "offset.toml"],
            {},
            {"labelled": 2},
            ["00:30:00", "01:30:00"],
        ),
        ("dnsmasq-time/pihole.log", ["dnsmasq", "layout.toml"], {}, {"store_host_only": 1, "other_site": 2}, []),
        ("eve-quic/eve.json", ["eve"], {}, {"store_host_only": 2}, []),
        ("spaced-quotes/proxy.log", ["layout.toml", "single.space.toml"], {}, FOUR, seconds("10:00")),
        ("squid-denied/access.log", ["squid"], {}, {"labelled": 1, "denied": 3}, ["10:00:01"]),
        ("squid-extended/access.log", [SQUID_EXTENDED], {}, FOUR, seconds("10:00", 0)),
        (
            "squid-user/squid-user.log",
            ["squid", "squid-user.toml"],
            {"subscriber": "8"},
            {"labelled": 2, "denied": 4},
            ["00:00:59", "23:59:59"],
        ),
        ("w3c-date-time/cdn.log", ["w3c", "layout.toml", "named.toml"], {}, FOUR, seconds("10:00")),
        ("zeek-json-dialects/millis.log", ["zeek"], {}, FOUR, seconds("10:00", 0)),
        ("zeek-json-dialects/nested.log", ["zeek"], {}, FOUR, seconds("10:00", 0)),
        ("zeek-json-ssl/ssl.log", ["zeek"], {}, {"store_host_only": 4}, []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_gives_the_right_result(settings, log, layouts, options, expected, times):
    for layout in layouts:  # each replaces the events of the one before
        assert outcomes(label(settings, log, layout, **options)) == expected, layout
        assert [time for (time,) in events(settings, pl.col("start").dt.strftime("%T"))] == times, layout


@pytest.mark.parametrize("layout", ["alb", "layout.toml"])
def test_a_client_is_one_subscriber_whatever_its_port(settings, tmp_path, layout):
    summary = label(settings, "alb-client-port/alb.log", layout, write(tmp_path, ["10.0.0.1"], "consent.txt"))
    assert (outcomes(summary), len(set(events(settings, "subscriber")))) == (FOUR, 1)


@pytest.mark.parametrize(
    ("log", "layout", "message"),
    [
        ("combined-no-host/access.log", "combined", "name no host: give the site's with --host"),
        ("combined-no-host/access.log", "layout.toml", "name no host"),
        ("squid-extended/access.log", "squid", r"url column \(7\) holds no URLs; column 12 does"),
    ],
)
def test_is_refused_and_no_quiet_zero(settings, log, layout, message):
    with pytest.raises(BadInputError, match=message):
        label(settings, log, layout)
