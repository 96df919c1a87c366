import pytest

from aislemap.ports.profile import Rule
from aislemap_app.frontends.console.pages import PAGES
from aislemap_app.wiring.profile import open_audiences
from aislemap_app.wiring.taxonomy import open_taxonomy
from tests.console.conftest import FORMULA, IMAGE, SCRIPT

pytestmark = pytest.mark.infra


def tile_names(page):
    page.wait_for_selector("#treemap button")
    return page.locator("#treemap bdi").all_inner_texts()


def test_the_report_draws_a_treemap_with_true_areas_and_loads_nothing(stocked, cli, page, tmp_path):
    cli("report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert {"Electronics", "Camping", "宠物"} <= set(tile_names(page))
    page.click("#treemap .tile:has-text('Camping')")
    assert set(tile_names(page)) == {"Tents", "Sleeping bags", "Stoves"}
    whole = page.locator("#treemap").bounding_box()
    tiles = page.locator("#treemap .tile").all()
    counts = [int(tile.locator("small").inner_text().split()[0]) for tile in tiles]
    areas = [
        box["width"] * box["height"] / (whole["width"] * whole["height"]) for box in (t.bounding_box() for t in tiles)
    ]
    assert areas == pytest.approx([count / sum(counts) for count in counts], abs=0.005)
    page.click("#crumbs >> text=All categories")
    assert "Electronics" in tile_names(page)
    assert page.requested == [(tmp_path / "report.html").as_uri()]


def test_names_stay_text_on_every_page_and_nothing_comes_from_elsewhere(stocked, start, page, settings):
    name = "</td><script>window.hacked=1</script>'\""
    open_audiences(settings).save(name, Rule(category=f"{FORMULA} > {IMAGE}"))
    console = start("console")
    for path in PAGES:
        page.goto(console.url + path)
        assert page.locator("main img, main script:not(#tiles), .failure").count() == 0
        assert page.evaluate("window.hacked") is None
    page.locator("#audiences tr", has_text=name).get_by_text("Edit").click()
    assert page.input_value("[name=value]") == f"{FORMULA} > {IMAGE}"
    assert page.input_value("[name=audience]") == name
    page.goto(console.url)
    page.locator("#treemap [title^='<script']").first.click()
    assert page.locator("#crumbs button").all_inner_texts()[1] == SCRIPT
    assert tile_names(page) == [FORMULA]
    assert all(url.startswith(console.url) for url in page.requested)


def test_chinese_has_glyphs(stocked, start, page):
    page.goto(start("console").url)
    tile_names(page)
    session = page.context.new_cdp_session(page)
    for domain in ("DOM", "CSS"):
        session.send(f"{domain}.enable")
    root = session.send("DOM.getDocument")["root"]["nodeId"]
    node = session.send("DOM.querySelector", {"nodeId": root, "selector": "#treemap [title^='宠物'] bdi"})
    [font] = session.send("CSS.getPlatformFontsForNode", node)["fonts"]
    assert any(word in font["familyName"] for word in ("CJK", "PingFang", "YaHei", "WenQuanYi"))


def test_a_mapping_is_corrected_in_one_click_and_undone(stocked, start, page, settings):
    def tents():
        [found] = [each for each in open_taxonomy(settings).mappings(store="jd") if each.category.endswith("帐篷")]
        return found.label, found.decision

    page.goto(start("console").url + "/review?store=jd")
    row, before = page.locator("tbody[data-category$='帐篷']"), tents()
    row.get_by_text("Keep").click()
    row.get_by_text("Kept.").wait_for()
    assert tents() == (before[0], "override")
    row.get_by_text("Undo").click()
    row.get_by_text("Why?").click()
    assert tents() == before
    row.get_by_text("帐篷 → tents").wait_for()
    assert row.locator(".runner-up").count()
    row.get_by_role("button", name="Use").click()
    row.get_by_text("Corrected.").wait_for()
    assert tents()[0] != before[0]
    assert row.locator(".label bdi").first.inner_text() == tents()[0].split(" > ")[-1]
    row.get_by_text("Undo").click()
    row.get_by_label("Another label").fill("Outdoors > Camping > Stovs")
    row.get_by_label("Another label").press("Enter")
    row.get_by_text("did you mean").wait_for()


def test_an_audience_is_sized_as_it_is_typed_then_saved_and_deleted(stocked, start, page, settings):
    def shown_size():
        page.wait_for_selector("#size:not(.stale)")
        return page.inner_text("#size")

    audiences = open_audiences(settings)
    page.goto(start("console").url + "/audiences")
    assert page.locator("#labels option[value*=Painkillers]").count() == 0
    page.fill("[name=value]", "宠物")
    page.fill("[name=within_days]", "7")
    pets = Rule(category="宠物", within_days=7)
    assert shown_size() == str(audiences.size(pets).members)
    page.click("#add")
    second = page.locator("fieldset").last
    second.locator("[name=sense]").select_option("not")
    second.locator("[name=kind]").select_option("audience")
    second.locator("[name=value]").fill("nobody")
    assert (shown_size(), page.inner_text("#problem")) == ("–", "no audience is named 'nobody'")
    second.locator("[name=value]").fill("campers")
    rule = Rule(all=(pets, Rule(not_=Rule(audience="campers"))))
    assert shown_size() == str(audiences.size(rule).members)
    page.fill("[name=audience]", "猫奴")
    page.click("#save button")
    saved = page.locator("tr[data-name=猫奴]")
    saved.wait_for()
    assert audiences.audiences()[-1].rule == rule
    page.on("dialog", lambda dialog: dialog.accept())
    with page.expect_navigation():
        saved.get_by_text("Delete").click()
    assert [audience.name for audience in audiences.audiences()] == ["campers"]
