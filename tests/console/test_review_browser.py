"""A curator's work, in a real browser."""

import pytest

from aislemap.ports.profile import Rule
from aislemap.ports.sites import HostTally
from aislemap.ports.taxonomy import Correction, MappingQuery
from aislemap_app.wiring.profile import open_audiences
from aislemap_app.wiring.sites import open_sites
from aislemap_app.wiring.taxonomy import open_taxonomy
from tests.console.exported import events

pytestmark = [pytest.mark.infra, pytest.mark.usefixtures("sample")]

TENTS = "户外 > 露营 > 帐篷"


def tents(settings):
    [found] = open_taxonomy(settings).search_mappings(MappingQuery(store="jd", category=TENTS)).mappings
    return found.label, found.decision, found.confidence


def pick(row, field, typed, label):
    row.get_by_label(field).fill(typed)
    row.get_by_role("option", name=label, exact=True).click()
    row.get_by_role("button", name="Set").click()


def undo(row):
    row.get_by_role("button", name="Undo").click()
    row.get_by_text("Undone.").wait_for()


def test_undo_restores_the_exact_state(console, page, settings):
    page.goto(console.url + "/review?store=jd")
    row, before = page.locator(f"tbody[data-category='{TENTS}']"), tents(settings)
    labels, shown = open_taxonomy(settings).labels(), row.locator("td:not(:last-child)").all_inner_texts()
    row.get_by_text("Keep").click()
    row.get_by_text("Kept.").wait_for()
    assert tents(settings)[:2] == (before[0], "override")
    undo(row)
    row.get_by_label("Another label").fill("new: Outdoors > Yurts")
    row.get_by_label("Another label").press("Enter")
    row.get_by_text("Corrected.").wait_for()
    assert row.locator(".label bdi").first.inner_text() == "Yurts"
    undo(row)
    assert (tents(settings), open_taxonomy(settings).labels()) == (before, labels)
    page.reload()
    assert row.locator("td:not(:last-child)").all_inner_texts() == shown
    row.get_by_text("Why?").click()
    row.get_by_text("帐篷 → tents").wait_for()
    assert row.locator(".runner-up").count()


def test_any_mapping_is_found_and_its_correction_reaches_audiences(console, page, settings):
    def agrees_with_the_events():
        members = events(settings).filter(label=stoves)["subscriber"].n_unique()
        assert b"".join(audiences.export("stoves", "acme")).count(b"\n") == 1 + members
        return members

    stoves, audiences = "Outdoors > Camping > Stoves", open_audiences(settings)
    audiences.save("stoves", Rule(category=stoves))
    before = agrees_with_the_events()
    page.goto(console.url + "/review")
    row = page.locator("tbody[data-store=amazon][data-category$=Tents]")
    assert row.count() == 0  # it is not doubtful
    page.get_by_role("searchbox").fill("tent")
    page.keyboard.press("Enter")
    pick(row, "Another label", "tove", stoves)
    row.get_by_text("Corrected.").wait_for()
    assert agrees_with_the_events() > before
    page.click("text=Decided")
    page.wait_for_url("**status=decided*")
    assert page.locator("#review tbody").count() == 1
    row.get_by_text("Withdraw").click()
    row.get_by_text("Withdrawn.").wait_for()
    assert agrees_with_the_events() == before


def test_a_stale_tab_is_refused_and_shown_the_colleagues_decision(console, page, settings):
    page.goto(console.url + "/review?store=jd")
    open_taxonomy(settings).override([Correction("jd", TENTS, "Outdoors > Cycling")])
    row = page.locator(f"tbody[data-category='{TENTS}']")
    row.get_by_text("Keep").click()
    assert "Outdoors > Cycling" in row.locator("output.warning").inner_text()
    assert (row.locator(".label bdi").first.inner_text(), tents(settings)[0]) == ("Cycling", "Outdoors > Cycling")


def test_unknown_hosts_are_searched_corrected_and_undone(console, page, settings):
    def label():
        return sites.look_up(["zqxv.example"])[0].label

    sites = open_sites(settings)
    sites.note_unknown([HostTally("zqxv.example", 900, 43), HostTally("wkjh.example", 2000, 70)])
    page.goto(console.url + "/hosts")
    assert page.locator("td.lead").all_inner_texts() == ["wkjh.example", "zqxv.example"]
    page.goto(console.url + "/hosts?search=qxv")
    row = page.locator("#hosts tbody")
    pick(row, "Its category", "cycl", "Outdoors > Cycling")
    row.get_by_text("Done.").wait_for()
    assert label() == "Outdoors > Cycling"
    undo(row)
    assert (label(), len(sites.unknown())) == ("", 2)
    sites.import_domains({"zqxv.example": "Outdoors > Camping"})
    row.get_by_text("Ignore").click()
    assert "Outdoors > Camping" in row.locator("output.warning").inner_text()
    assert label() == "Outdoors > Camping"
    page.goto(console.url + "/hosts?status=decided")
    assert page.locator("td.lead").all_inner_texts() == ["zqxv.example"]
