import gzip
import json

import polars as pl
import pytest

import aislemap
from aislemap.errors import BadInputError, RefusedError
from aislemap.ports.event_import import EventImport
from aislemap.ports.extractor import LabelOptions
from aislemap.ports.privacy import ConsentSource
from aislemap.privacy.pseudonyms import load_pseudonyms
from aislemap_app.wiring.event_import import import_files
from aislemap_app.wiring.runs import open_runs
from extractor_svc.imports.files import read_actions
from tests.app.logs import START_MS, events, outcomes, write
from tests.extractor.shops import import_links

SHOP = "https://www.shop.example"
EVERYONE = LabelOptions(ConsentSource("all"))
VENDOR = "iglu:com.snowplowanalytics.snowplow"


@pytest.fixture(autouse=True)
def catalogue(settings):
    import_links(settings, {"A": "/products/shirt", "B": "/products/cap"})


def imported(settings, path, options=EVERYONE, **asked):
    summary = import_files(settings, [str(path)], EventImport(options, **asked))
    assert sum(summary.outcomes.values()) == summary.records
    return summary


def stored(settings):
    names = {load_pseudonyms(settings).of(name): name for name in ("ann", "bob", "cy", "17850", "111.222")}
    rows = events(settings, (pl.col("start").dt.epoch("ms") - START_MS) // 1000, "subscriber", "kind", "item_id")
    return [(second, names[subscriber], kind, item_id) for second, subscriber, kind, item_id in rows]


def ga4(second, name, items=(), user="ann", page="/", consent=("Yes", "Yes"), order=None):
    return {
        "event_date": "20270101",
        "event_timestamp": str((START_MS + second * 1000) * 1000),
        "event_name": name,
        "event_params": [
            {"key": "ga_session_id", "value": {"int_value": "1"}},
            {"key": "page_location", "value": {"string_value": SHOP + page}},
        ],
        "user_id": user,
        "user_pseudo_id": "111.222",
        "privacy_info": {"analytics_storage": consent[0], "ads_storage": consent[1], "uses_transient_token": "No"},
        "ecommerce": {"transaction_id": order or "(not set)"},
        "items": [{"item_id": item, "item_name": "(not set)"} if isinstance(item, str) else item for item in items],
    }


@pytest.mark.parametrize("saved_as", ["json", "parquet"])
def test_ga4(settings, tmp_path, saved_as):
    rows = [
        ga4(0, "page_view", page="/products/shirt"),
        ga4(1, "view_item", ["A"], page="/products/shirt"),
        ga4(2, "view_item", ["shopify_US_1_2"], user=None, page="/products/cap?variant=2"),
        ga4(3, "add_to_cart", ["A"], consent=(None, None)),
        ga4(4, "purchase", ["A", "B", {"item_id": "C", "item_name": "Pregnancy test"}], order="1001"),
        ga4(5, "view_item", ["B"], consent=("No", "Yes")),
        ga4(6, "view_item", ["B"], consent=("Yes", "No")),
        ga4(7, "scroll"),
        ga4(8, "add_to_cart", ["D"], page="/products/cap"),
    ]
    path = write(tmp_path, gzip.compress("\n".join(map(json.dumps, rows)).encode()), "events.json.gz")
    if saved_as == "parquet":
        pl.DataFrame(rows).with_columns(pl.col("event_timestamp").cast(int)).write_parquet(path := tmp_path / "events")
    summary = imported(settings, path)
    assert outcomes(summary) == {"labelled": 4, "awaiting_label": 1, "store_page": 2, "no_consent": 2}
    assert stored(settings) == [
        (1, "ann", "view", "A"), (2, "111.222", "view", "B"), (3, "ann", "cart", "A"),
        (4, "ann", "purchase", "A"), (4, "ann", "purchase", "B"),
    ]  # fmt: skip
    orders = {order for kind, order in events(settings, "kind", pl.col("order_id").fill_null("")) if order}
    assert len(orders) == 1 and "1001" not in orders
    assert open_runs(settings).missing_items(0)["item_id"].to_list() == ["D"]
    again = imported(settings, path)
    assert again.events_added == 0
    for run in (summary.run, again.run):
        open_runs(settings).revert(run)
    assert not stored(settings)


def test_page_views_count_where_the_export_names_no_viewed_items(settings, tmp_path):
    rows = [ga4(0, "page_view", page="/collections/all/products/cap"), ga4(1, "page_view", page="/about")]
    imported(settings, write(tmp_path, map(json.dumps, rows)))
    assert stored(settings) == [(0, "ann", "view", "B")]


def test_a_flattened_ga4_export(settings, tmp_path):
    lines = ["event_timestamp,event_name,user_pseudo_id,item_id,analytics_storage"]
    lines += [f"{START_MS}000,add_to_cart,111.222,A,Yes", f"{START_MS}000,add_to_cart,111.222,B,No"]
    imported(settings, write(tmp_path, lines))
    assert stored(settings) == [(0, "111.222", "cart", "A")]


def snowplow(second, data=None, *contexts, user="ann", device=None, **others):
    def described(name, fields):
        return {"schema": f"{VENDOR}{name}/jsonschema/1-0-0", "data": fields}

    fields = [""] * 131
    time = f"2027-01-01 00:00:{second:02}.000"
    given = {4: time, 6: "unstruct", 13: user, 16: device or f"device of {user}", 30: SHOP + "/", 125: time}
    given[53] = json.dumps(described("/contexts", [described(*context) for context in contexts]))
    given[59] = json.dumps(described("/unstruct_event", described(*data))) if data else ""
    for position, value in (given | {int(at[1:]): value for at, value in others.items()}).items():
        fields[position - 1] = value
    return "\t".join(fields)


def shopping(second, action, *item_ids, more=(), **others):
    products = [(".ecommerce/product", {"id": item_id, "category": "clothes"}) for item_id in item_ids]
    return snowplow(second, (".ecommerce/snowplow_ecommerce_action", {"type": action}), *products, *more, **others)


def choosing(second, choice, *scopes, **others):
    return snowplow(second, ("/consent_preferences", {"eventType": choice, "consentScopes": scopes}), **others)


def test_snowplow(settings, tmp_path):
    lines = [
        shopping(0, "product_view", "A"),
        shopping(1, "transaction", "A", "B", more=[(".ecommerce/transaction", {"transaction_id": "T1"})]),
        snowplow(2, ("/add_to_cart", {"sku": "B", "quantity": 1})),
        snowplow(3, f6="transaction_item", f68="T2", f69="B"),
        shopping(4, "remove_from_cart", "A"),
        shopping(5, "product_view", "A", f78="Googlebot/2.1"),
        shopping(6, "product_view", "A", more=[("/gdpr", {"basisForProcessing": "legitimate_interests"})]),
        "cut\tshort",
    ]
    summary = imported(settings, path := write(tmp_path, lines))
    assert outcomes(summary) == {"labelled": 4, "store_page": 1, "crawler": 1, "no_consent": 1, "malformed": 1}
    assert [row[2:] for row in stored(settings)] == [
        ("view", "A"),
        ("purchase", "A"),
        ("purchase", "B"),
        ("cart", "B"),
        ("purchase", "B"),
    ]
    assert [(reject.file, reject.line) for reject in open_runs(settings).rejects()] == [(str(path), 8)]


def test_snowplows_events_keep_their_order_with_or_without_entities(tmp_path, monkeypatch):
    monkeypatch.setattr("extractor_svc.imports.snowplow._SPLIT_ROWS", 2)

    def bare(event):
        return "\t".join({4: "2027-01-01 10:00:00", 6: event}.get(at, "") for at in range(1, 132))

    lines = [bare("page_view"), shopping(1, "list_view", "B", "A"), "", bare("page_ping"), "cut\tshort"]
    path = write(tmp_path, [*lines, shopping(2, "add_to_cart", "A"), bare("page_view")], "events.tsv")
    assert pl.concat(read_actions(path, EventImport(EVERYONE))).select("line", "kind", "item_id").rows() == [
        (1, "page", None), (2, "list", "B"), (2, "list", "A"), (4, None, None), (5, None, None), (6, "cart", "A"),
        (7, "page", None),
    ]  # fmt: skip


def test_snowplows_consent_choices_hold_in_time_and_for_later_imports(settings, tmp_path):
    lines = [
        shopping(0, "product_view", "A"),
        choosing(1, "allow_all"),
        shopping(2, "product_view", "A"),
        shopping(4, "product_view", "A"),
        choosing(3, "deny_all"),
        choosing(5, "allow_selected", "necessary", "marketing"),
        shopping(6, "product_view", "A"),
        choosing(1, "allow_selected", "necessary", user="", device="tablet"),
        shopping(7, "product_view", "A", user="bob", device="tablet"),
        choosing(8, "withdrawn", user="cy"),
    ]
    imported(settings, write(tmp_path, lines))
    later = [shopping(9, "product_view", "B", user="cy"), shopping(9, "product_view", "B", user="bob", device="tablet")]
    assert outcomes(imported(settings, write(tmp_path, later, "later.tsv"))) == {"no_consent": 2}
    assert stored(settings) == [(2, "ann", "view", "A"), (6, "ann", "view", "A")]


def test_snowplow_from_a_warehouse(settings, tmp_path):
    prefix = "com_snowplowanalytics_snowplow_ecommerce"
    row = {"collector_tstamp": "2027-01-01 00:00:01 UTC", "event": "unstruct", "user_id": "ann"}
    row[f"unstruct_event_{prefix}_snowplow_ecommerce_action_1_0_2"] = {"type": "add_to_cart"}
    row[f"contexts_{prefix}_product_1"] = [{"id": "B"}]
    imported(settings, write(tmp_path, [json.dumps(row)]))
    assert stored(settings) == [(1, "ann", "cart", "B")]


def test_a_table_of_order_lines(settings, tmp_path):
    lines = ["InvoiceNo;StockCode;Quantity;InvoiceDate;CustomerID;Consent"]
    lines += [f"{order};{item};{count};2027-01-01 01:00:00;{who};{consent}" for order, item, count, who, consent in [
        (1, "A", 2, "17850.0", "yes"), (1, "B", -1, "17850.0", "yes"), (2, "A", 1, "bob", "no"),
        (3, "A", 1, "cy", "yes"), (4, "A", 1, "", "yes"), (5, "A", 1, "ann", ""),
    ]]  # fmt: skip
    listed = LabelOptions(ConsentSource(str(write(tmp_path, ["17850", "bob", "ann"], "consent.txt"))))
    summary = imported(settings, write(tmp_path, lines), listed, timezone="Europe/Berlin")
    assert outcomes(summary) == {"labelled": 1, "store_page": 1, "no_consent": 4}
    assert stored(settings) == [(0, "17850", "purchase", "A")]


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("item_id,opted_out", "A,1", "may withhold consent"),
        ("item_id,consent", "A,maybe", "neither yes nor no"),
        ("item_id,what", "A,purchase", "--column kind=what"),
        ("item_id", "4.6E+14", "rounded"),
        ("thing", "A", "--column item_id"),
        ("item_id,store", "A,my shop", "neither a store's name"),
    ],
)
def test_a_doubtful_table_is_refused_whole(settings, tmp_path, header, row, message):
    with pytest.raises(BadInputError, match=message):
        imported(settings, write(tmp_path, [f"subscriber,time,{header}", f"ann,2027-01-01,{row}"]))
    assert not stored(settings)


def test_addresses_are_no_people_here_either(settings, tmp_path):
    listed = LabelOptions(ConsentSource(str(write(tmp_path, ["10.0.0.1"], "consent.txt"))))
    with pytest.raises(RefusedError, match="--leases"):
        imported(settings, write(tmp_path, ["subscriber,time,item_id", "10.0.0.1,2027-01-01,A"]), listed)


def test_from_the_command_line_the_client_and_grpc(settings, serve, cli, tmp_path):
    path = write(tmp_path, ["who,time,url,event", f"ann,2027-01-01T00:00:01Z,{SHOP}/products/cap,Add to cart"])
    server = serve("extractor")
    cli("events", "import", path, "--column", "subscriber=who", "--consent", "all", env=server.env)
    with aislemap.Client(server.endpoint) as client:
        rows = [{"subscriber": "bob", "time": START_MS + 2000, "item_id": "A"}]
        assert client.event_import.rows(rows, EventImport(EVERYONE, "shop.example", "purchase")).events_added == 1
        for paths, options in ((["/etc/hostname"], EVERYONE), ([str(path)], LabelOptions())):
            with pytest.raises(RefusedError):
                client.event_import.files(paths, EventImport(options))
    assert stored(settings) == [(1, "ann", "cart", "B"), (2, "bob", "purchase", "A")]
