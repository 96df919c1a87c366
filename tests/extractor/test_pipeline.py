import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec.structs import replace

from aislemap.errors import RefusedError
from aislemap.privacy.consent import ConsentLedger
from aislemap.privacy.pseudonyms import Pseudonyms
from extractor_svc import pipeline, pseudonym_cache
from extractor_svc.crawlers import are_crawlers
from extractor_svc.pipeline import Labelling, run_stages
from tests.app.logs import import_items, write
from tests.extractor.batches import at, outcomes, stages, through

PRICES = "p.3.cn/prices/mgets?skuIds="
CASES = [
    ("labelled", {}),
    ("labelled", {"status": None, "method": ""}),
    ("labelled", {"status": 304}),
    ("labelled", {"status": 301}),
    ("labelled", {"agent": "okhttp/4.12.0"}),
    ("labelled", {"url": PRICES + "100003,999999,100001"}),
    ("awaiting_label", {"url": "item.jd.com/999999.html"}),
    ("awaiting_label", {"url": PRICES + "999999,100003"}),
    ("sensitive", {"url": "item.jd.com/100003.html"}),
    ("sensitive", {"url": "www.yiyaojd.com/"}),
    ("store_page", {"url": "www.jd.com/"}),
    ("store_host_only", {"url": "www.jd.com"}),
    ("other_site", {"url": "example.org/100001.html", "status": 404}),
    ("denied", {"status": 407, "subscriber": ""}),
    ("denied", {"denied": True, "status": 302}),
    ("failed", {"status": 404}),
    ("failed", {"status": 503}),
    ("failed", {"status": 0}),
    ("head_or_options", {"method": "HEAD"}),
    ("head_or_options", {"method": "OPTIONS"}),
    ("crawler", {"agent": "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"}),
    ("malformed", {"subscriber": ""}),
]


@pytest.fixture
def labelling(settings):
    import_items(settings)
    return stages(settings)


def test_each_kind_of_record_has_its_outcome(labelling):
    assert [outcomes(through(labelling, record)) for _, record in CASES] == [{name: 1} for name, _ in CASES]


@hypothesis_settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(CASES), min_size=1, max_size=30))
def test_a_record_has_the_same_outcome_among_any_others(labelling, cases):
    labelled = through(labelling, *(record for _, record in cases))
    names = [name for name, _ in cases]
    assert outcomes(labelled) == {name: names.count(name) for name in names}
    kept = {line for line, name in enumerate(names, 1) if name in ("labelled", "awaiting_label")}
    assert set(labelled.rows["line"]) == kept
    assert "100003" not in labelled.rows["item_id"]
    counted = list(labelled.counts.stages.values())
    assert [stage.records - stage.ended for stage in counted] == [stage.records for stage in counted[1:]] + [len(kept)]


def test_the_counts_of_a_store(labelling):
    urls = [PRICES + "100001,100002,999999", "item.jd.com/100003.html", "www.jd.com", "search.jd.com/Search?"]
    counts = through(labelling, *({"url": url} for url in urls)).counts.stores["jd"]
    assert (counts.records, counts.items, counts.missing, counts.host_only, counts.query_stripped) == (4, 4, 1, 1, 1)


def test_rows_hold_no_raw_id_or_url(labelling):
    rows = through(labelling, {"subscriber": "2001:0DB8:0:0:0:0:0:7", "agent": "Firefox"}).rows
    assert rows["subscriber"].to_list() == [labelling.pseudonyms.of("2001:db8::7")]
    assert not {"url", "agent", "category"} & set(rows.columns)


def test_a_sites_own_log_shows_the_view_after_the_redirect(labelling):
    cart = {"url": "cart.jd.com/gate.action?pid=100001", "redirected": True}
    labelled = through(labelling, {"redirected": True}, {}, cart)
    assert outcomes(labelled) == {"labelled": 2, "redirected": 1}
    assert labelled.rows["kind"].to_list() == ["view", "cart"]


def test_consent_is_of_a_person_and_a_time(settings, labelling, tmp_path):
    ConsentLedger(settings).record([labelling.pseudonyms.of("cy")], "withdrawn")
    listed = stages(settings, write(tmp_path, ["ann", "cy"]), since=at(0))
    others = {"subscriber": "bob"}, {"subscriber": "cy"}, {"subscriber": "cy", "url": "www.jd.com/"}
    labelled = through(listed, {}, {"start": at(-1)}, *others)
    assert outcomes(labelled) == {"labelled": 1, "no_consent": 4}
    assert labelled.counts.stores["jd"].records == 1


def test_a_list_is_matched_against_addresses_only_if_they_are_fixed(settings, labelling, tmp_path):
    consent, record = write(tmp_path, ["10.0.0.1", "ann"]), {"subscriber": "10.0.0.1", "is_address": True}
    with pytest.raises(RefusedError, match="--leases fixed") as refusal:
        through(stages(settings, consent), record)
    assert "10.0.0.1" not in str(refusal.value)
    assert outcomes(through(stages(settings, consent, leases=["fixed"]), record, {})) == {"labelled": 2}
    assert outcomes(through(labelling, record)) == {"labelled": 1}


def test_a_stage_that_breaks_the_schema_is_caught(labelling):
    def careless(batch, environment):
        batch.set(line=batch["line"].cast(pl.String))

    with pytest.raises(TypeError, match="line"):
        run_stages([careless], pl.DataFrame({"line": [1]}), labelling._environment)


def test_a_stage_that_loses_a_record_is_caught(labelling, monkeypatch):
    def careless(batch, environment):
        batch._keep(np.array([0]))

    monkeypatch.setattr(pipeline, "LOG_STAGES", [careless, *pipeline.LOG_STAGES])
    with pytest.raises(RuntimeError, match="2 records went into the stages, and 1"):
        through(labelling, {}, {})


def test_only_the_layout_and_the_use_of_leases_change_what_records_mean(settings, labelling, tmp_path):
    assert stages(settings, write(tmp_path, ["ann"]), leases=["fixed"]).meaning == labelling.meaning
    elsewhere = replace(labelling.terms, layout=replace(labelling.layout, timezone="Asia/Shanghai"))
    assert Labelling(elsewhere, labelling._environment).meaning != labelling.meaning


@pytest.mark.parametrize(
    ("agent", "is_crawler"),
    [
        ("Mozilla/5.0+(compatible;+bingbot/2.0;++http://www.bing.com/bingbot.htm)", True),
        ("Mozilla/5.0%20(compatible;%20Yahoo!%20Slurp)", True),
        ("Sogou web spider/4.0", True),
        ("python-requests/2.32", True),
        ("curl/8.5.0", False),
        ("Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2)", True),
        ("Mozilla/5.0 (Linux; Android 10) Chrome/70.0 Mobile Safari/537.36 SogouMSE,SogouMobileBrowser/5.28", False),
        ("Mozilla/5.0 (Linux; Android 9; CUBOT X19) AppleWebKit/537.36 Chrome/120.0 Mobile Safari/537.36", False),
        ("Mozilla/5.0 (iPhone; CPU iPhone OS 17_4 like Mac OS X) Mobile/15E148 Instagram 320.0", False),
        ("Dalvik/2.1.0 (Linux; U; Android 13)", False),
        ("-", False),
    ],
)
def test_crawlers_and_people(agent, is_crawler):
    assert are_crawlers(pl.Series([agent, ""])).to_list() == [is_crawler, False]


@given(st.lists(st.lists(st.sampled_from("abcdefgh"))))
def test_remembered_pseudonyms_are_the_true_ones(batches):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pseudonym_cache, "MAX_REMEMBERED", 5)
        cache = pseudonym_cache.PseudonymCache(source := Pseudonyms(b"k" * 32))
        for ids in batches:
            assert cache.of(pl.Series(ids, dtype=pl.String)).to_list() == list(map(source.of, ids))
