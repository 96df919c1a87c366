"""An analyst's work on audiences, in a real browser."""

from datetime import timedelta

import polars as pl
import pytest

from aislemap.ports.profile import Rule
from aislemap_app.wiring.profile import open_audiences, open_privacy
from tests.console.exported import TODAY, YESTERDAY, events

pytestmark = [pytest.mark.infra, pytest.mark.usefixtures("sample")]

PETS = Rule(category="宠物")


@pytest.fixture
def audiences(sample, settings):
    return open_audiences(settings)


@pytest.fixture
def builder(console, page):
    page.goto(console.url + "/audiences")
    return page


def shown_size(page):
    page.wait_for_selector("#size:not(.stale)")
    return page.inner_text("#size")


def rules(audiences):
    return {audience.name: audience.rule for audience in audiences.audiences()}


def save(page, name):
    page.fill("[name=audience]", name)
    page.click("#save button")


def test_a_draft_is_sized_as_it_is_typed_and_outlasts_a_rename_and_a_deletion(builder, audiences, settings):
    builder.fill("[name=value]", "kitch")
    builder.keyboard.press("Enter")
    builder.wait_for_function("() => document.querySelector('[name=value]').value === 'Home > Kitchen'")
    builder.fill("[name=within_days]", "7")
    week = events(settings).filter(pl.col("start") >= TODAY - timedelta(7), pl.col("label").str.contains("Kitchen"))
    assert int(shown_size(builder)) == pytest.approx(week["subscriber"].n_unique(), abs=25)
    assert f"as of {YESTERDAY}, 1 day old" in builder.inner_text("#about")
    builder.click("#add")
    second = builder.locator("fieldset").last
    second.locator("[name=sense]").select_option("not")
    second.locator("[name=form]").select_option(label="bought")
    second.locator("[name=store]").fill("jd")
    builder.once("dialog", lambda dialog: dialog.accept("hikers"))
    builder.click("text=Rename")
    builder.wait_for_selector("tr[data-name=hikers]")
    builder.once("dialog", lambda dialog: dialog.accept())
    builder.click("text=Delete")
    builder.wait_for_selector("text=No audience has been saved")
    save(builder, "厨师")
    builder.wait_for_selector("tr[data-name=厨师]")
    cooks = Rule(category="Home > Kitchen", within_days=7)
    assert rules(audiences) == {"厨师": Rule(all=(cooks, Rule(not_=Rule(kind="purchase", store="jd"))))}


def test_a_field_that_cannot_be_read_is_named_and_nothing_is_saved(builder, audiences):
    builder.fill("[name=value]", "宠物")
    wrong = [("within_days", text, "number of days") for text in ("7-14", "0", "1.5", "99999")]
    for field, text, words in [*wrong, ("min_weight", "2", "weight is"), ("min_views", "-1", "number of times")]:
        builder.fill(f"[name={field}]", text)
        assert shown_size(builder) == "–"
        save(builder, "pets")
        assert words in builder.inner_text("#problem")
        assert builder.locator("[aria-invalid]").get_attribute("name") == field
        builder.fill(f"[name={field}]", "")
    builder.fill("[name=value]", "Tnets")
    shown_size(builder)
    assert builder.inner_text("#problem").startswith("No category is named “Tnets”")
    assert list(rules(audiences)) == ["campers"]


def test_a_name_that_was_taken_since_is_replaced_only_when_asked(builder, audiences):
    audiences.save("pets", theirs := Rule(category="Outdoors"))
    builder.fill("[name=value]", "宠物")
    shown_size(builder)
    asked = []
    builder.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    save(builder, "pets")
    builder.wait_for_selector("#problem:has-text('already an audience')")
    assert ("Outdoors" in asked[0], rules(audiences)["pets"]) == (True, theirs)
    builder.once("dialog", lambda dialog: dialog.accept())
    save(builder, "pets")
    builder.wait_for_selector("#saved:has-text('Saved')")
    assert rules(audiences)["pets"] == PETS


def test_each_audience_has_its_export_or_says_that_it_is_too_small(audiences, builder, settings):
    def download():
        with builder.expect_download() as started:
            pets.get_by_text("Download").click()
        assert str(YESTERDAY) in started.value.suggested_filename
        return pl.read_csv(started.value.path(), infer_schema=False)

    audiences.save("pets", PETS)
    audiences.save("few", Rule(category="宠物", within_days=1))
    builder.reload()
    assert "Too small to export" in builder.inner_text("tr[data-name=few]")
    assert builder.locator("tr[data-name=few] summary").count() == 0
    pets = builder.locator("tr[data-name=pets]")
    pets.locator("summary").click()
    pets.get_by_label("Recipient").fill("acme")
    members = events(settings).filter(pl.col("label").str.starts_with("宠物"))["subscriber"].n_unique()
    assert download().height == members
    member = next(name for number in range(1, 99) if audiences.check("pets", name := f"10.20.0.{number}").member)
    gone = audiences.check("pets", member, "acme").recipient_id
    open_privacy(settings).withdraw([member])
    pets.get_by_label("Only the changes").check()
    assert download().rows() == [(gone, "pets", "remove")]
