"""Fits a layout whose fields lie between separators or spaces, with or without a header and quotes."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from aislemap.errors import BadInputError
from extractor_svc.kernel import memory as m
from extractor_svc.layouts import Layout
from extractor_svc.reading import names
from extractor_svc.reading.files import Head, bare, is_recoded, splittings, text_encoding
from extractor_svc.reading.names import Found, layout_format
from extractor_svc.reading.pieces import Fit
from extractor_svc.reading.plans import VALUE_SEPARATOR, Format, Step, fields_needed

HEADER_SEARCH_LINES = 30
_QUOTED_WORDS = re.compile(r'"(?:\\.|[^"\\])*"(?= |$)|\[[^\]]*\](?= |$)|\S+').findall
_DATE, _CLOCK, _OFFSET = r"[\d/.-]{8,10}", r"\d\d?:\d\d:\d\d([.,]\d+)?", r"[+-](0\d|1[0-4]):?[0134][05]\]?"
_SQUID_RESULT = r"(TCP|UDP|TAG|NONE)\w*/\d{3}"

Rows = list[list[str]]


def positional_fits(head: Head, layout: Layout, header: int) -> list[Fit]:
    """`header` is the number of the file's `#Fields` line, or 0."""
    spaced, encoding, lines = layout.syntax == "spaced", text_encoding(layout), head.lines()
    if not spaced and not layout.separator:
        raise BadInputError(f"{head.path} is text, and the layout's `separator` is missing")
    separator = " " if spaced else VALUE_SEPARATOR if is_recoded(layout) else layout.separator
    ways = [splittings(line, None if spaced else separator, encoding) for line in lines]
    rows = [next((row for row in way if len(row) == layout.fields), way[0]) for way in ways]
    if header:
        rows[header - 1] = header_names(lines[header - 1], layout)
    skipped, found = _header(head, layout, rows, header)
    records = [
        n for n in range(skipped, len(rows)) if "".join(rows[n]).strip() and not (header and lines[n][:1] == b"#")
    ]
    plain = [rows[number] for number in records]
    options = {"separator": separator.encode(encoding)[0], "comments": bool(header)}

    def stepped(flags: int) -> Format:
        step = Step(separator.encode(encoding), flags | (m.PADDED if spaced else 0))
        return layout_format(layout, m.STEPPED, found, fields=fields_needed(found.columns), steps=(step,), **options)

    if spaced:
        quoted = [_QUOTED_WORDS(lines[number].decode(encoding, "replace")) for number in records]
        may_quote = any(value[0] in '"[' for row in quoted for value in row)
    else:
        quoted = plain
        may_quote = len(set(map(len, plain))) == 1 and any(separator in value for row in plain for value in row)
    forms = []
    if not layout.quoted and not (spaced and found.request_line):
        if spaced and not layout.fields and len(set(map(len, plain))) > 1:
            forms.append((stepped(0), plain))  # free text follows the columns
        named = len(rows[skipped - 1]) if skipped else 0
        if fields := _field_count(layout, plain, named, fields_needed(found.columns)):
            syntax = m.SPACED if spaced else m.DELIMITED
            forms.append((layout_format(layout, syntax, found, fields=fields, **options), plain))
    if layout.quoted or (layout.quoted is None and may_quote):
        forms.append((stepped(m.QUOTES | (m.BRACKETS if spaced else 0)), quoted))
    if not forms:
        usual = Counter(map(len, plain)).most_common(1)[0][0] if plain else 0
        raise BadInputError(
            f"{head.path} does not fit the layout: its lines have {usual} fields split by"
            f" {layout.separator or 'spaces'!r}, where the layout needs"
            f" {max(layout.fields or 0, fields_needed(found.columns))}{_separator_hint(head, layout)}"
        )
    return [replace(_with_neighbours(form, layout, sample), skipped_lines=skipped) for form, sample in forms]


def header_names(header: bytes, layout: Layout) -> list[str]:
    text = bare(header).decode(text_encoding(layout), "replace")[len("#fields") :].lstrip(":")
    separator = "\t" if "\t" in text else layout.separator if layout.separator and layout.separator in text else None
    return text.strip().split(separator)


def _header(head: Head, layout: Layout, rows: Rows, header: int) -> tuple[int, Found]:
    """How many lines come before the records, and the columns."""
    found = names.in_header(layout, rows[header - 1] if header else [])
    if not found.missing:
        needed = fields_needed(found.columns)
        long_enough = (n for n, row in enumerate(rows[:HEADER_SEARCH_LINES], 1) if len(row) >= needed)
        named = next((n * _is_header(rows[n - 1], found) for n in long_enough), 0)
        is_all = layout.syntax == "spaced" and not any(rows[named:])  # any line of words would pass for a header
        return header or (0 if is_all else named), found
    for number, row in enumerate(rows[:HEADER_SEARCH_LINES], 1):
        if not (found := names.in_header(layout, row)).missing:
            return number, found
    lacking = min((names.in_header(layout, row).missing for row in rows), key=len)
    raise BadInputError(
        f"{head.path} has no header line that names {', '.join(lacking)}{_separator_hint(head, layout)}"
    )


def _is_header(row: list[str], found: Found) -> bool:
    """Names stand where a record has a time and an address."""
    judged = (found.columns[column] for column in (m.START, m.END, m.HOST, m.URL))
    values = [row[part] for parts in judged for part in parts if isinstance(part, int)]
    return all(value.strip() and not re.search(r"\d{4}|[./]|\d:\d", value) for value in values)


def _field_count(layout: Layout, rows: Rows, named: int, needed: int) -> int:
    """How many fields a regular line has, or 0 if the lines cannot be the layout's."""
    counts = Counter(map(len, rows)) + Counter([named] if named else [])
    usual = max(counts, key=lambda count: (count >= needed, counts[count], -count), default=needed)
    fields = layout.fields or named or usual
    if not counts[fields] and sum(len(row) == fields + 1 and not row[-1] for row in rows) * 2 > len(rows):
        fields += 1  # a separator ends each line
    # Lines may all hold separators of their own, but many lines never hold the same number.
    plausible = counts[fields] or (usual > fields and (len(rows) < 10 or counts[usual] < 0.8 * len(rows)))
    return fields if (plausible or not counts) and fields >= needed else 0


def _with_neighbours(form: Format, layout: Layout, rows: Rows) -> Fit:
    """Takes in the fields that plainly belong to a column: the rest of a time, and Squid's result."""
    time_format = layout.time_format
    if form.steps and form.steps[0].flags & m.BRACKETS:
        time_format = time_format.removeprefix("[").removesuffix("]")

    def holds(position: int, pattern: str) -> bool:
        values = [row[position].strip(' "') for row in rows if position < len(row)]
        is_there = form.syntax == m.STEPPED or position < form.fields
        return is_there and sum(bool(re.fullmatch(pattern, value)) for value in values) * 2 > len(rows)

    def later_parts(first: int) -> Iterator[str]:
        """What each further field adds to the time format."""
        words = len(time_format.split()) if layout.syntax == "spaced" and not holds(first, r".* .*") else 1
        last = first
        while last < first + min(words, m.MAX_PARTS - 2) - 1 and holds(last + 1, ".+"):
            last += 1
            yield ""
        if last == first and holds(first, _DATE) and holds(first + 1, _CLOCK):
            last += 1
            yield "" if re.search("%[HIT]", time_format) else " %H:%M:%S"
        if "z" not in time_format and holds(last, rf".*{_CLOCK}") and holds(last + 1, _OFFSET):
            yield " %z]" if time_format.startswith("[") else " %z"

    suffix = ""
    for column in (m.END, m.START):
        if len(parts := form.columns[column]) == 1 and isinstance(first := parts[0], int):
            later = list(later_parts(first))
            form, suffix = form.with_column(column, tuple(range(first, first + 1 + len(later)))), "".join(later)
    if not form.columns[m.STATUS] and layout.syntax == "spaced" and holds(3, _SQUID_RESULT):
        form = form.with_column(m.STATUS, (3,)).with_column(m.RESULT, (3,))
    return Fit(form, time_format + suffix if "%" in time_format else time_format)


def _separator_hint(head: Head, layout: Layout) -> str:
    text = b"\n".join(head.lines()).decode(errors="replace")
    likely = max("|\t,;\x01", key=text.count)
    is_other = likely != layout.separator and likely in text and not text.startswith(("{", "#"))
    return f"; its separator looks like {likely!r}" if is_other else ""
