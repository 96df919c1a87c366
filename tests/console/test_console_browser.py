"""Finding one's way in the console, in a real browser."""

import pytest

from aislemap.ports.profile import Rule
from aislemap_app.frontends.console.pages import PAGES
from aislemap_app.wiring.profile import open_audiences
from tests.console.conftest import FORMULA, IMAGE, SCRIPT
from tests.console.exported import check_tiles, events, expected_tiles

pytestmark = pytest.mark.infra


def tile_names(page):
    page.wait_for_selector("#treemap button")
    return page.locator("#treemap bdi").all_inner_texts()


def wait_at(page, name):
    page.locator("#crumbs [aria-current]", has_text=name).wait_for()


def test_the_report_has_the_chosen_period_and_true_areas_and_loads_nothing(sample, console, page, settings, tmp_path):
    page.goto(console.url)
    page.click("text=4 weeks")
    with page.expect_download() as download:
        page.click("text=Download report")
    download.value.save_as(report := tmp_path / "report.html")
    check_tiles(report.read_text(encoding="utf-8"), expected_tiles(events(settings), 28, with_changes=False))
    page.requested.clear()
    page.goto(report.as_uri())
    assert {"Electronics", "Camping", "宠物"} <= set(tile_names(page))
    page.click("#treemap .tile:has-text('Camping')")
    wait_at(page, "Camping")
    assert set(tile_names(page)) == {"Tents", "Sleeping bags", "Stoves"}
    whole = page.locator("#treemap").bounding_box()
    tiles = page.locator("#treemap .tile").all()
    counts = [int(tile.locator("small").inner_text().split()[0]) for tile in tiles]
    areas = [
        box["width"] * box["height"] / (whole["width"] * whole["height"]) for box in (t.bounding_box() for t in tiles)
    ]
    assert areas == pytest.approx([count / sum(counts) for count in counts], abs=0.005)
    assert page.requested == [report.as_uri()]


def test_the_place_and_the_focus_survive_a_drill_a_reload_back_and_another_period(sample, console, page):
    page.goto(console.url)
    page.locator("#treemap .tile:has-text('Camping')").press("Enter")
    wait_at(page, "Camping")
    assert page.locator(":focus").inner_text() == "Camping"
    page.reload()
    wait_at(page, "Camping")
    page.click("#periods >> text=Day")
    page.wait_for_url("**/?days=1#at=*")
    wait_at(page, "Camping")
    page.locator("#crumbs >> text=Outdoors").press("Enter")
    wait_at(page, "Outdoors")
    assert page.locator(":focus").inner_text() == "Outdoors"
    page.go_back()
    wait_at(page, "Camping")
    page.go_back()
    page.go_back()
    wait_at(page, "All categories")


def test_the_list_and_plain_words_give_what_hovering_did(sample, console, page, settings):
    exported = events(settings)
    ids, tiles = dict(exported["label", "label_id"].rows()), expected_tiles(exported, 7)
    page.goto(console.url)
    page.click("#views >> text=List")
    for name in ("Home", "Kitchen"):
        page.click(f"#list >> text={name}")
        wait_at(page, name)
    listed = [row.split("\t") for row in page.locator("#list tbody tr").all_inner_texts()]
    assert len(listed) == sum(label.startswith("Home > Kitchen > ") for label in ids)
    for name, count, change in listed:
        assert (int(count), int(change[:-1]) / 100) == pytest.approx(
            tiles[ids[f"Home > Kitchen > {name}"]], abs=0.00501
        )
    page.goto(console.url + "/patterns")
    assert page.locator("#rules [title]").count() == 0
    assert "how many times likelier" in page.inner_text("#rules")


def test_on_a_phone_everything_is_on_screen(stocked, console, page):
    page.set_viewport_size({"width": 390, "height": 800})
    for path in [*PAGES, "/hosts?search=tents.example", "/nowhere"]:
        page.goto(console.url + path)
        outside = page.evaluate("""() => {
            for (const details of document.querySelectorAll("details")) details.open = true;
            return [...document.querySelectorAll("a, button, input, select, td, dd, pre")]
                .filter((each) => each.getBoundingClientRect().right > 390).map((each) => each.outerHTML);
        }""")
        assert outside == [], path


def test_names_stay_text_on_every_page_and_nothing_comes_from_elsewhere(stocked, console, page, settings):
    name = "</td><script>window.hacked=1</script>'\""
    open_audiences(settings).save(name, Rule(category=f"{FORMULA} > {IMAGE}"))
    for path in PAGES:
        page.goto(console.url + path)
        assert page.locator("main img, main script:not(#tiles), .failure").count() == 0
        assert page.evaluate("window.hacked") is None
    page.locator("#audiences tr", has_text=name).get_by_text("Edit").click()
    assert page.input_value("[name=value]") == f"{FORMULA} > {IMAGE}"
    assert page.input_value("[name=audience]") == name
    page.fill("[name=value]", "onerror")
    page.get_by_role("option", name=f"{FORMULA} > {IMAGE}").wait_for()
    page.goto(console.url)
    page.locator("#treemap [title^='<script']").first.click()
    wait_at(page, SCRIPT)
    assert tile_names(page) == [FORMULA]
    assert all(url.startswith(console.url) for url in page.requested)


def test_chinese_has_glyphs(sample, console, page):
    page.goto(console.url)
    tile_names(page)
    session = page.context.new_cdp_session(page)
    for domain in ("DOM", "CSS"):
        session.send(f"{domain}.enable")
    root = session.send("DOM.getDocument")["root"]["nodeId"]
    node = session.send("DOM.querySelector", {"nodeId": root, "selector": "#treemap [title^='宠物'] bdi"})
    [font] = session.send("CSS.getPlatformFontsForNode", node)["fonts"]
    assert any(word in font["familyName"] for word in ("CJK", "PingFang", "YaHei", "WenQuanYi"))
