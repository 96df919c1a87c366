import polars as pl
import pytest
from msgspec.structs import replace

import aislemap
from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.stores import Rule, Store
from aislemap.v1.extractor_pb2 import ExtractUrlRequest
from aislemap_app.wiring.extractor import embedded_extractor, embedded_stores
from extractor_svc.rules import shipped_stores

URL = "https://shop.example/p/12"
SHOP = Store(["shop.example"], r"\d+", [Rule("view", path="/p/{id}", examples={URL: "12"})], "shop")


def test_a_store_that_is_set_reaches_a_running_extractor(either_database, settings):
    extractor, stores = embedded_extractor(settings), embedded_stores(settings)
    stores.put(SHOP)
    assert extractor.extract([URL]).rows() == [("shop", ["12"])]
    stores.remove("shop")
    assert extractor.extract([URL]).rows() == [(None, [])]
    with pytest.raises(NotFoundError):
        stores.remove("shop")


def test_a_file_outranks_the_database_which_outranks_what_is_shipped(settings):
    stores = embedded_stores(settings)
    stores.put(own := replace(shipped_stores()["jd"], aliases=["mine"]))
    assert stores.all()["jd"] == own
    (settings.folder("stores") / "jd.toml").write_text('domains = ["jd.example"]')
    assert stores.all()["jd"].domains == ["jd.example"]
    with pytest.raises(BadInputError, match="is a file"):
        stores.put(own)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"name": "../x"}, "name"),
        ({"domains": ["shop.example", "jd.com"]}, "both claim jd.com"),
        ({"id": r"\d{3}"}, "its example"),
        ({"id": "(", "rules": [Rule("view", path="/p/{id}")]}, "not a usable pattern"),
        ({"id": ""}, "both `id` and `rules`"),
    ],
)
def test_a_faulty_store_is_not_kept(settings, change, message):
    with pytest.raises(BadInputError, match=message):
        embedded_stores(settings).put(replace(SHOP, **change))
    assert embedded_stores(settings).all() == shipped_stores()


def test_a_store_by_name_alias_or_host(settings):
    resolve = embedded_stores(settings).resolve
    assert {resolve(given).name for given in ("JD", "京东", "https://item.jd.com/")} == {"jd"}
    assert resolve("https://www.Shop.example:8443/") == Store(["shop.example"], name="shop.example")


def test_ids_that_no_url_could_give():
    amazon = shipped_stores()["amazon"]
    item_ids = amazon.normal_ids(pl.Series(["0555000109", "b0abcdefgh", "555000109", "not-an-asin"]))
    assert amazon.impossible_ids(item_ids).to_list() == [False, False, True, True]


def test_over_grpc_and_from_the_command_line(serve, cli, settings, tmp_path):
    server = serve("extractor")
    with aislemap.Client(server.endpoint) as client:
        client.stores.put(SHOP)
        assert client.stores.all() == embedded_stores(settings).all() == {**shipped_stores(), "shop": SHOP}
        assert client.extractor.extract([URL]).rows() == [("shop", ["12"])]
        assert client.extractor._stub.ExtractUrl(ExtractUrlRequest(url=URL)).items.item_ids == ["12"]
        (tmp_path / "other.toml").write_text('domains = ["other.example"]')
        cli("stores", "set", tmp_path / "other.toml", env=server.env)
        client.stores.remove("shop")
    listed = cli("stores", "list").stdout
    assert "other\tlink\tother.example\n" in listed and "shop.example" not in listed
