"""Layouts: where a log keeps its subscriber, times, host and URL."""

import codecs
import re
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from aislemap.errors import BadInputError
from aislemap.formats.compression import open_text
from aislemap.formats.hosts import host_of
from aislemap.settings import Section, read_toml
from aislemap.storage import filesystem
from extractor_svc import log_formats
from extractor_svc.kernel.memory import MAX_FIELDS, MAX_PARTS

EXACT_TIME_FORMATS = ("iso", "unix_s", "unix_ms", "unix_us", "unix_ns")  # no time fits two of them
USER = "user"
_PRESETS = Path(__file__).parent / "presets"
_OTHER_NAMES = {"zeek-json": "zeek", "zeek-tsv": "zeek", "suricata": "eve", "suricata-eve": "eve"}
_OTHER_NAMES |= {"nginx": "combined", "apache": "combined", "cloudfront": "w3c", "iis": "w3c", "pihole": "dnsmasq"}
_MAX_CONFIGURATION_BYTES = 1 << 20

Column = Annotated[int, msgspec.Meta(ge=1, le=MAX_FIELDS)] | Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
Joined = Column | Annotated[list[Column], msgspec.Meta(min_length=1, max_length=MAX_PARTS)]


class Columns(Section, frozen=True):
    """Each is a position from 1 or a name. `a|b` is the first of these that a file has, and `a|` may be absent."""

    subscriber: Column | None = None
    user: Column | None = None  # takes the subscriber's place on request
    start: Joined | None = None
    end: Joined | None = None
    duration_ms: Column | None = None  # gives the start, where only the end is logged
    host: Column | None = None
    server_name: Column | None = None  # read where `host` is empty
    dns_name: Column | None = None  # read where both are
    url: Column | None = None
    request: Column | None = None  # `GET /path HTTP/1.1`, in place of `url` and `method`
    query: Column | None = None
    method: Column | None = None
    status: Column | None = None
    result: Column | None = None
    agent: Column | None = None
    bytes: Column | None = None
    record_type: Joined | None = None

    def parts(self, name: str) -> list[int | str]:
        column = getattr(self, name)
        return column if isinstance(column, list) else [column] if column else []


class Layout(Section, frozen=True):
    time_format: str = ""  # by default, whichever of the exact formats fits
    columns: Columns = Columns()
    syntax: Literal["delimited", "spaced", "json", "zeek", "w3c", "parquet"] = "delimited"
    log_format: str | list[str] = []  # noqa: RUF012 - a server's own; of several, the one that fits a file best
    separator: str = ""
    fields: Annotated[int, msgspec.Meta(ge=1, le=MAX_FIELDS)] | None = None
    quoted: bool | None = None  # by default, whichever way reads a file better
    escapes: list[Literal["backslash", "percent"]] = []  # noqa: RUF012
    encoding: str = "utf-8"
    timezone: str = "UTC"
    default_host: str = ""
    client_port: bool = False  # an address in the subscriber column always ends in a port
    record_types: list[str] = []  # noqa: RUF012 - the values of `record_type` that are requests
    denied: str = "DENIED"  # a pattern for the values of `result` that say so
    other_lines: bool = False  # lines that do not fit `log_format` are no requests, and not malformed
    other_files: str = ""  # a pattern for the names of the files beside the logs that hold no requests
    own_site: bool = False  # the log of a site, and not of its visitors' network

    @property
    def log_formats(self) -> list[str]:
        return [self.log_format] if isinstance(self.log_format, str) else self.log_format


def presets() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def load_layout(source: str, host: str = "", subscriber: str = "", timezone: str = "") -> Layout:
    """From a preset's name, a TOML file, a server's log format, or a configuration file that holds some."""
    layout, origin = _read(source)
    layout = replace(layout, default_host=host or layout.default_host, timezone=timezone or layout.timezone)
    layout = checked_layout(layout, origin)
    return checked_layout(_with_subscriber(layout, subscriber, origin), origin) if subscriber else layout


def _read(source: str) -> tuple[Layout, str]:
    name = _OTHER_NAMES.get(source.lower().replace("_", "-"), source.lower())
    if name in presets():
        return read_toml(_PRESETS / f"{name}.toml", Layout), f"the preset {name}"
    if log_formats.is_pasted(source):
        return _of_server(log_formats.directives(source) or [source]), "the log format"
    if not (path := filesystem.location(source)).is_file():
        raise BadInputError(
            f"the layout {source} is neither a file nor a preset ({', '.join(presets())}), nor a server's log format"
        )
    if path.suffix != ".toml":
        with open_text(path) as file:
            text = file.read(_MAX_CONFIGURATION_BYTES)
        if formats := log_formats.directives(text) or log_formats.bare_format(text):
            return _of_server(formats), source
    return read_toml(path, Layout), source


def _of_server(formats: list[str]) -> Layout:
    templates = {text: log_formats.parse(text) for text in formats}
    usable = [text for text, template in templates.items() if template.time_format] or formats
    usable.sort(key=lambda text: -len(templates[text].fields))  # a short format also fits a longer one's lines
    template = templates[usable[0]]
    usual, _ = _read("squid" if template.dialect == "squid" else "combined")
    is_local = "%" in template.time_format and "%z" not in template.time_format and not template.in_utc
    return Layout(
        log_format=usable, timezone="local" if is_local else "UTC", escapes=usual.escapes, own_site=usual.own_site,
        other_files=usual.other_files,
    )  # fmt: skip


def _with_subscriber(layout: Layout, subscriber: str, origin: str) -> Layout:
    column: int | str | None = int(subscriber) if subscriber.isdecimal() else subscriber
    if subscriber == USER:
        if not layout.columns.user and isinstance(layout.columns.subscriber, int):
            raise BadInputError(f"{origin} has no user column: give --user a position")
        column = layout.columns.user or USER
    elif layout.log_formats:
        column = log_formats.variable_name(subscriber)
    if isinstance(column, int) and not 1 <= column <= MAX_FIELDS:
        raise BadInputError(f"{origin}: the user's column is a name, or a position from 1 to {MAX_FIELDS}")
    return replace(layout, columns=replace(layout.columns, subscriber=column, user=column), client_port=False)


def checked_layout(layout: Layout, origin: str) -> Layout:
    """The layout with each thing spelled one way, or an error that says what it lacks."""
    columns = layout.columns
    if layout.log_formats:
        usual = {name: variables for name, variables in log_formats.COLUMNS.items() if not getattr(columns, name)}
        columns = replace(columns, **usual)
    separator = "\t" if layout.separator.lower() in (r"\t", "tab") else layout.separator
    layout = replace(layout, columns=columns, separator=separator)
    if found := [problem for problem, present in _problems(layout).items() if present]:
        raise BadInputError(f"{origin}: {'; '.join(found)}")
    try:
        encoding = codecs.lookup(layout.encoding).name.removesuffix("-sig")
        separator.encode(encoding)
        re.compile(layout.other_files)
    except (LookupError, UnicodeError) as error:
        raise BadInputError(f"{origin}: cannot use the encoding {layout.encoding!r}: {error}") from error
    except re.error as error:
        raise BadInputError(f"{origin}: {error.pattern!r} is not a pattern: {error}") from error
    timezone = _local_zone() if layout.timezone == "local" else layout.timezone
    return replace(layout, encoding=encoding, timezone=timezone, default_host=host_of(layout.default_host))


def _problems(layout: Layout) -> dict[str, object]:
    columns, formats, time_format = layout.columns, layout.log_formats, layout.time_format
    positions = [part for name in columns.__struct_fields__ for part in columns.parts(name) if isinstance(part, int)]
    has_time = columns.start or columns.end or (formats and all(log_formats.parse(f).time_format for f in formats))
    return {
        "`separator` cannot hold a line break": "\n" in layout.separator,
        "[columns] needs `subscriber`": not columns.subscriber,
        "[columns] needs `url` or `host`": not any(
            (columns.url, columns.request, columns.host, columns.server_name, columns.dns_name)
        ),
        "it has no time of day" if formats else "[columns] needs `start` or `end`": not has_time,
        "`record_types` needs the column `record_type`": layout.record_types and not columns.record_type,
        "JSON columns are keys, not positions": layout.syntax in ("json", "zeek") and positions,
        "a log format's columns are its variables, not positions": formats and positions,
        f"a column lies past the {layout.fields} fields": layout.fields and max(positions, default=0) > layout.fields,
        f"{layout.default_host!r} is not a host": layout.default_host and not host_of(layout.default_host),
        "%Z is ambiguous: write the zone's name as plain text, and set `timezone`": "%Z" in time_format,
        f"`time_format` is {', '.join(EXACT_TIME_FORMATS)} or a strftime pattern": "%" not in time_format
        and time_format not in ("", *EXACT_TIME_FORMATS),
    }


def _local_zone() -> str:
    import tzlocal

    try:
        return tzlocal.get_localzone_name() or "UTC"
    except (LookupError, ValueError) as error:
        raise BadInputError(f"cannot tell this machine's time zone, so give --timezone: {error}") from error
