import polars as pl
import pytest

import aislemap
from aislemap import errors
from aislemap.ports.labeler import ITEM_SCHEMA
from aislemap.rpc.frames import from_arrow, to_arrow
from aislemap.v1 import labeler_pb2 as pb
from aislemap_app.wiring.labeler import open_labeler
from tests.labeler.contract import LabelerContract

PHONES = "Phones > Mobile > Smartphones"


class TestOverGrpc(LabelerContract):
    @pytest.fixture
    def labeler(self, serve):
        with open_labeler(serve("labeler").settings) as client:
            yield client


def test_imports_and_each_way_to_look_up(serve, tmp_path):
    with aislemap.Client(labeler=serve("labeler").endpoint) as client:
        labeler, stub = client.labeler, client.labeler._stub
        (tmp_path / "items.csv").write_text(f"Store,Item ID,Category\njd,10001,{PHONES}\njd,,{PHONES}\n")
        summary = labeler.import_file(str(tmp_path / "items.csv"))
        assert (summary.added, summary.skipped) == (1, 1) and "row 3" in summary.notes[-1]
        row = pb.ImportItemsRequest.Row(store="jd", item_id=" 10002 ", category=PHONES, attributes={"title": "Mate"})
        assert labeler._run_job(stub.ImportItems, [pb.ImportItemsRequest(rows=[row])], pb.ImportSummary).added == 1
        assert pl.concat(labeler.items("jd")).sort("item_id")["attributes"].to_list() == [None, '{"title":"Mate"}']

        assert stub.GetLabel(pb.GetLabelRequest(store="jd", item_id="10001")).label.label == PHONES
        with pytest.raises(errors.NotFoundError):
            stub.GetLabel(pb.GetLabelRequest(store="jd", item_id="3"))
        pairs = [("jd", "10002"), ("taobao", "2"), ("../jd", "1"), ("jd", ""), ("jd", "10001")]
        keys = [pb.ItemKey(store=store, item_id=item_id) for store, item_id in pairs]
        batch = stub.BatchGetLabels(pb.BatchGetLabelsRequest(items=keys)).outcomes
        assert [each.label.label or each.failure.reason for each in batch] == [
            PHONES, "NOT_FOUND", "BAD_INPUT", "BAD_INPUT", PHONES,
        ]  # fmt: skip
        streamed = stub.StreamLabels(pb.StreamLabelsRequest(items=[key]) for key in keys)
        assert [response.outcomes[0] for response in streamed] == list(batch)

        (listed,) = stub.ListItems(pb.ListItemsRequest(store="jd", as_rows=True))
        assert [(item.item_id, item.label.label, dict(item.attributes)) for item in listed.rows] == [
            ("10001", PHONES, {}), ("10002", PHONES, {"title": "Mate"}),
        ]  # fmt: skip
        rows = [{"item_id": number, "category": PHONES, "link": f"/p/phone-{number}"} for number in (7, 8)]
        assert labeler.import_items(rows, store="shop.example").added == 2
        assert labeler.look_up_links("shop.example", ["/p/phone-8", "/p/none"])["item_id"].to_list() == ["8", None]
        assert labeler.import_items(rows[:1], store="shop.example", replace=True).removed == 1

        with pytest.raises(errors.RefusedError, match="roots"):
            labeler.import_file(str(tmp_path.parent / "items.csv"))
        with pytest.raises(errors.BadInputError, match="item_id must be text"):
            labeler.import_items([pl.DataFrame({"store": ["jd"], "item_id": [1.0], "category": [PHONES]})])
        with pytest.raises(errors.BadInputError, match="encoding"):
            labeler.import_file(str(tmp_path / "items.csv"), encoding="klingon")
        with pytest.raises(errors.BadInputError, match="absent"):
            labeler.import_file(str(tmp_path / "absent.csv"))
        assert [job.kind for job in client.jobs.newest_first()][-2:] == ["ImportItems", "ImportCatalog"]


def test_tables_larger_than_a_message(serve):
    labeler = open_labeler(serve("labeler").settings)
    item_ids = pl.int_range(250_000, eager=True).cast(pl.String)
    row = pl.DataFrame([("", PHONES, "001", PHONES, 1, None)], ITEM_SCHEMA, orient="row").drop("item_id")
    assert labeler.upsert("jd", item_ids.to_frame("item_id").join(row, how="cross")).added == 250_000
    asked = pl.concat([item_ids, pl.Series(["unknown"])])
    assert labeler.look_up("jd", asked)["label_id"].is_null().arg_true().to_list() == [250_000]
    plain = pb.LookUpLabelsRequest(store="jd", item_ids=to_arrow(asked.tail(3).to_frame("item_id")))
    assert from_arrow(labeler._stub.LookUpLabels(plain).labels)["label_id"].to_list() == ["001", "001", None]
    assert sum(map(len, labeler.items("jd"))) == 250_000
