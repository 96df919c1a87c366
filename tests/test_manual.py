import json
import re
import time

from tests.conftest import REPOSITORY
from tests.guides import code_blocks, run_commands


def test_the_operators_guide_goes_from_https_logs_to_interests_and_an_erasure(tmp_path):
    page, now = "docs/guide-operator.md", time.time()
    visits = [("10.0.0.7", "www.ikea.com"), ("10.0.0.7", "www.google-analytics.com"), ("10.0.0.8", "www.nike.com")]
    (tmp_path / "zeek").mkdir()
    records = (
        {"ts": now - 600 * number, "id.orig_h": address, "id.resp_p": 443, "server_name": host, "established": True}
        for number, (address, host) in enumerate(visits, 1)
    )
    (tmp_path / "zeek" / "ssl.log").write_text("".join(json.dumps(record) + "\n" for record in records))
    (tmp_path / "leases.csv").write_text(code_blocks(page, "csv")[0].replace("2026", "2020"))
    (tmp_path / "opted-in.txt").write_text("ann\n")

    assert "www.ikea.com" in run_commands(page, "Label", tmp_path)
    assert "Furniture" in run_commands(page, "Look", tmp_path)
    assert [line.split(",")[2] for line in (tmp_path / "events.csv").read_text().splitlines()] == ["store", "ikea.com"]
    assert "newest event\tnever" in run_commands(page, "Keep your promises", tmp_path)


def test_every_link_between_pages_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken
