"""Runs and their events through the client, and as plain messages."""

import pytest

from aislemap import Client
from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.extractor import FIXED, LabelOptions
from aislemap.ports.privacy import ALL, ConsentSource
from aislemap.v1 import runs_pb2
from aislemap.v1.runs_pb2_grpc import RunServiceStub
from tests.app.logs import import_items, write
from tests.events.visits import CATALOG, FIRST, FORMATS, KITE, STEP, numbers


def test_labelling_listing_and_reverting(settings, serve, plain_channel, tmp_path):
    import_items(settings, CATALOG)
    logs = [str(write(tmp_path, FORMATS["zeek"].log(first, first + 3), str(first))) for first in (0, 2)]
    server, options = serve("extractor"), LabelOptions(ConsentSource(ALL), [FIXED])
    with Client(server.endpoint) as client:
        first, second = (client.runs.label([log], "zeek", options) for log in logs)
        assert (second.events_added, second.outcomes["duplicate"]) == (2, 1)
        assert client.runs.revert(first.run) == 2
        assert [summary.reverted for summary in client.runs.summaries()] == [True, False]
        with pytest.raises(NotFoundError):
            client.runs.revert("absent")
        with pytest.raises(BadInputError, match="list"):
            client.runs.label(logs[0], "zeek", options)
    assert numbers(settings) == [2, 3, 4]

    responses = RunServiceStub(plain_channel(server.endpoint)).ListEvents(runs_pb2.ListEventsRequest())
    events = [(each.start.seconds, each.item_id, each.run) for response in responses for each in response.events]
    assert events == [(FIRST + STEP * number, KITE, second.run) for number in (2, 3, 4)]
