"""Reads the rows of a result page, and whether it holds more back."""

import re
from collections import Counter

import msgspec
from selectolax.lexbor import LexborNode

from crawler_svc.forms.queries import Answer, Cells
from crawler_svc.pages.page import Page, text_of

_POSITION = re.compile(r"#|no\.?|nr\.?|row|rank|序号|column_1", re.IGNORECASE)
_COUNT = r"(\d{1,3}(?:[,.]\d{3}){1,4}|\d{1,12})(?![\d+]|[,.]\d)"
_NOUNS = r"(?:matching |total )?(?:results|matches|records|rows|items|hits|entries|treffer|ergebnisse)"
_TOTAL = re.compile(
    rf"(?<!page )(?<![\d,.])\d[\d,.]* (?:\w+ )?(?:out )?of {_COUNT}(?! pages)"
    rf"|(?<!than )(?<!over )(?<![\d,.]){_COUNT} {_NOUNS}|(?:共|找到) ?{_COUNT} ?[条个件项]",
    re.IGNORECASE,
)
_HINT = re.compile(
    r"(?<!no )(?<!not )\bmore (?:results|matches|records|rows|items|than|exist|available)|there are more|too many"
    r"|refine|narrow|truncated|only the first|更多结果|仅显示|只显示|结果过多",
    re.IGNORECASE,
)


class Layout(msgspec.Struct, frozen=True):
    """Where a site shows its rows: in the table with these headings, or in the elements of this selector."""

    headings: tuple[str, ...] = ()
    selector: str = ""
    numbering: str = ""  # a column to leave out: a row's place in one answer is not part of it


def find_layout(page: Page) -> Layout | None:
    """The largest table, or else the most repeated element."""
    tables = [_table(node) for node in page.root.css("table:not(:has(table)):not(:has(select))")]
    headings, rows = max(tables, key=lambda table: len(table[1]) * len(table[0]), default=((), []))
    if rows:
        return Layout(headings, numbering=_numbering(headings, rows))
    sizes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for node in page.root.css(":is(li, div[class], article):not(nav *, body > header *, body > footer *)"):
        if node.parent and not node.css_first("input") and (text := text_of(node)):
            selector = f"{_selector(node.parent)} > {_selector(node)}"
            counts[selector] += 1
            sizes[selector] += len(text)
    repeated = [selector for selector, count in counts.items() if count > 1]
    return Layout(selector=max(repeated, key=lambda name: (sizes[name], -counts[name]))) if repeated else None


def read_answer(page: Page, layout: Layout, more_selector: str = "") -> Answer:
    """It takes the rows out of the page, so that their words are not read as the site's."""
    more = bool(page.root.css_first(more_selector)) if more_selector else None
    if layout.selector:
        holders = list(dict.fromkeys(page.root.css(layout.selector)))
        rows = [_card(page, node) for node in holders]
    else:
        tables = (_table(node) for node in page.root.css("table:not(:has(table))"))
        holders = [row for headings, found in tables if headings == layout.headings for row in found]
        rows = [_table_row(page, layout.headings, row) for row in holders]
        for cells in rows:
            cells.pop(layout.numbering, None)
    for node in reversed(holders):
        node.decompose()
    page.tree.strip_tags(["select", "script", "style"], recursive=True)
    text = " ".join(page.root.text(separator=" ").split())
    counts = (int(re.sub(r"\D", "", "".join(found.groups("")))) for found in _TOTAL.finditer(text))
    return Answer(rows, more, bool(_HINT.search(text)), next((n for n in counts if n > len(rows)), None))


def _cells(row: LexborNode) -> list[LexborNode]:
    return [cell for cell in row.iter() if cell.tag in {"td", "th"}]


def _table(table: LexborNode) -> tuple[tuple[str, ...], list[LexborNode]]:
    """The headings, and the rows of data."""
    head = table.css("thead > tr")[-1:] or table.css("tr:not(:has(td))")[:1]
    rows = table.css("tbody > tr:has(td):not(:has(td[colspan]:only-child))")
    names = [text_of(cell) if head else "" for row in (head or rows[:1]) for cell in _cells(row)]
    numbered = enumerate(names, 1)
    return tuple(name if name and names.count(name) == 1 else f"{name or 'column'}_{n}" for n, name in numbered), rows


def _table_row(page: Page, headings: tuple[str, ...], row: LexborNode) -> Cells:
    return _with_identity(page, row, dict(zip(headings, map(text_of, _cells(row)), strict=False)))


def _numbering(headings: tuple[str, ...], rows: list[LexborNode]) -> str:
    """The first column, if it only counts the rows of the page."""
    firsts = [text_of(cell).rstrip(".") for row in rows for cell in _cells(row)[:1]]
    counts = firsts == [str(n) for n in range(1, len(rows) + 1)]
    return headings[0] if counts and _POSITION.fullmatch(headings[0]) else ""


def _card(page: Page, node: LexborNode) -> Cells:
    cells: Cells = {}
    for part in node.css("dd, td, [itemprop], [data-field], [class]:not(:has([class])), h2, h3, h4"):
        if part != node and (name := _part_name(part, len(cells))):
            cells.setdefault(name, text_of(part))
    return _with_identity(page, node, cells or {"text": text_of(node)})


def _part_name(part: LexborNode, position: int) -> str:
    term = part.prev if part.tag == "dd" else None
    while term is not None and term.tag != "dt":
        term = term.prev
    classes = part.attrs.sget("class").split()
    named = text_of(term).rstrip(":： ") if term else part.attrs.sget("itemprop") or part.attrs.sget("data-field")
    return named or (classes[-1] if classes else f"column_{position + 1}" if part.tag == "td" else "title")


def _with_identity(page: Page, row: LexborNode, cells: Cells) -> Cells:
    if row_id := row.attrs.get("data-id"):
        cells.setdefault("id", row_id)
    if (anchor := row.css_first("a[href]")) and (link := page.link(anchor.attrs.get("href"))):
        cells.setdefault("url", link)
    return cells


def _selector(node: LexborNode) -> str:
    classes = re.findall(r"(?<!\S)[A-Za-z][\w-]*(?!\S)", node.attrs.sget("class"), re.ASCII)
    tag = node.tag if node.tag and node.tag.isalnum() else "*"
    return ".".join([tag, *classes[:1]])
