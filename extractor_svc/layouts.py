"""Layouts: where a log keeps its subscriber, times, host and URL."""

import codecs
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from aislemap.errors import BadInputError
from aislemap.settings import Section, read_toml

MAX_FIELDS = 10_000
_PRESETS = Path(__file__).parent / "presets"
_OTHER_NAMES = {"zeek-json": "zeek", "zeek-tsv": "zeek", "suricata": "eve", "suricata-eve": "eve"}

Column = Annotated[int, msgspec.Meta(ge=1, le=MAX_FIELDS)] | Annotated[str, msgspec.Meta(min_length=1, max_length=40)]


class Columns(Section, frozen=True):
    """Each is a position from 1, a header name or a JSON key."""

    subscriber: Column
    start: Column | None = None
    end: Column | None = None
    host: Column | None = None
    url: Column | None = None
    server_name: Column | None = None  # read where `host` is empty
    duration_ms: Column | None = None  # gives the start, where only the end is logged
    record_type: Column | None = None


class Layout(Section, frozen=True):
    time_format: str
    columns: Columns
    syntax: Literal["delimited", "spaced", "json", "zeek"] = "delimited"
    separator: str = ""
    fields: Annotated[int, msgspec.Meta(ge=1, le=MAX_FIELDS)] | None = None
    encoding: str = "utf-8"
    timezone: str = "UTC"
    own_site: bool = False
    record_types: list[str] = []  # noqa: RUF012 - the values of `record_type` that are requests

    @property
    def kernel_columns(self) -> list[int | str | None]:
        named = self.columns
        note = named.duration_ms or named.record_type
        return [named.url, named.subscriber, named.start, named.end, note, named.host, named.server_name]


def presets() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def load_layout(name_or_path: str, host: str = "", subscriber: str = "", timezone: str = "") -> Layout:
    name = _OTHER_NAMES.get(name_or_path.lower().replace("_", "-"), name_or_path.lower())
    path = _PRESETS / f"{name}.toml" if name in presets() else Path(name_or_path)
    if not path.exists():
        raise BadInputError(f"the layout {name_or_path} is neither a file nor a preset ({', '.join(presets())})")
    return checked_layout(read_toml(path, Layout), str(path))


def checked_layout(layout: Layout, origin: str) -> Layout:
    """The layout with its encoding and separator spelled one way, or an error that says what it lacks."""
    columns = layout.columns
    positions = [column for column in layout.kernel_columns if isinstance(column, int)]
    separator = "\t" if layout.separator.lower() in (r"\t", "tab") else layout.separator
    problems = {
        "`separator` is missing": layout.syntax == "delimited" and not separator,
        "`separator` cannot hold a line break": "\n" in separator,
        "[columns] needs `url` or `host`": not (columns.url or columns.host),
        "[columns] needs `start` or `end`": not (columns.start or columns.end),
        "[columns] takes `duration_ms` or `record_type`, not both": columns.duration_ms and columns.record_type,
        "JSON columns are keys, not positions": layout.syntax in ("json", "zeek") and positions,
        f"a column lies past the {layout.fields} fields": layout.fields and max(positions, default=0) > layout.fields,
        "%Z is ambiguous: write the zone's name as plain text, and set `timezone`": "%Z" in layout.time_format,
        "`time_format` is unix_s, unix_ms, unix_us, iso or a strftime pattern": "%" not in layout.time_format
        and layout.time_format not in ("unix_s", "unix_ms", "unix_us", "iso"),
    }
    if found := [problem for problem, present in problems.items() if present]:
        raise BadInputError(f"{origin}: {'; '.join(found)}")
    try:
        encoding = codecs.lookup(layout.encoding).name.removesuffix("-sig")
        separator.encode(encoding)
    except (LookupError, UnicodeError) as error:
        raise BadInputError(f"{origin}: cannot use the encoding {layout.encoding!r}: {error}") from error
    return msgspec.structs.replace(layout, encoding=encoding, separator=separator)
