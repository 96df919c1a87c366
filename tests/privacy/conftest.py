import json
from datetime import datetime

import pytest

from aislemap.ports.extractor import FIXED, LabelOptions
from aislemap.ports.privacy import ALL, ConsentSource
from aislemap_app.wiring.profile import open_privacy
from aislemap_app.wiring.runs import label_logs
from aislemap_app.workflows.label.run import LabelRequest
from extractor_svc.layouts import load_layout
from tests.profile.world import PHONES, stock


@pytest.fixture(params=["embedded", "grpc"])
def caller(request, settings, serve):
    """The settings of someone who works on the test's home, directly or through a server."""
    return serve("extractor", "profile").settings if request.param == "grpc" else settings


@pytest.fixture
def privacy(caller):
    return open_privacy(caller)


@pytest.fixture
def label(settings, caller, tmp_path):
    """Labels a new Zeek log of (subscriber, time) views, and all earlier ones. Gives the number of events added."""
    stock(settings, n100001=PHONES)
    (logs := tmp_path / "logs").mkdir()

    def line(subscriber: str, time: datetime) -> str:
        return json.dumps(
            {"ts": time.timestamp(), "id.orig_h": subscriber, "host": "item.jd.com", "uri": "/100001.html"}
        )

    def run(*views, consent=ALL):
        if views:
            (logs / f"{len(list(logs.iterdir()))}.log").write_text("".join(line(*view) + "\n" for view in views))
        if consent != ALL:
            (tmp_path / "consent.csv").write_text(consent)
        options = LabelOptions(ConsentSource(ALL if consent == ALL else str(tmp_path / "consent.csv")), [FIXED])
        return label_logs(caller, LabelRequest([str(logs)], load_layout("zeek"), options)).events_added

    return run
