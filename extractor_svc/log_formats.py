"""Reads an nginx `log_format`, an Apache `LogFormat` or a Squid `logformat` into fields with nginx's names."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

TIME, END_TIME = "<time>", "<end time>"
# What the variables mean, as a layout's columns.
COLUMNS = {
    "subscriber": "remote_addr|http_x_real_ip|http_cf_connecting_ip|http_x_forwarded_for|remote_user",
    "user": "remote_user",
    "request": "request|",
    "url": "request_uri|uri|document_uri|",
    "query": "args|query_string|",
    "host": "host|http_host|server_name|",
    "server_name": "ssl_server_name|ssl_preread_server_name|",
    "method": "request_method|",
    "status": "status|",
    "agent": "http_user_agent|",
    "bytes": "body_bytes_sent|bytes_sent|",
    "result": "squid_result|",
    "duration_ms": "squid_elapsed|",
}
_COMMON_TIME = "%d/%b/%Y:%H:%M:%S %z"
_NGINX_TIMES = {
    "time_local": _COMMON_TIME, "time_iso8601": "iso", "msec": "unix_s",
    # Not nginx's own, but those of syslog daemons:
    "time_syslog": "%b %d %H:%M:%S", "time_asctime": "%a %b %d %H:%M:%S %Y", "time_date_clock": "%Y-%m-%d %H:%M:%S%.f",
}  # fmt: skip
_APACHE_TIMES = {"": _COMMON_TIME, "sec": "unix_s", "msec": "unix_ms", "usec": "unix_us"}
_APACHE = {
    "a": "remote_addr", "h": "remote_addr", "u": "remote_user", "r": "request", "U": "uri", "q": "args", "V": "host",
    "v": "server_name", "p": "server_port", "m": "request_method", "s": "status", "b": "body_bytes_sent",
    "B": "body_bytes_sent", "O": "bytes_sent",
}  # fmt: skip
_SQUID = {
    ">a": "remote_addr", ">A": "remote_addr", ">p": "remote_port", "un": "remote_user", "ul": "remote_user",
    "ue": "remote_user", "ru": "request_uri", ">ru": "request_uri", "rp": "uri", ">rp": "uri", ">rd": "host",
    ">rP": "server_port", "rm": "request_method", ">rm": "request_method", ">Hs": "status", "Hs": "status",
    "<st": "bytes_sent", "Ss": "squid_result", "tr": "squid_elapsed", ">sni": "ssl_server_name",
}  # fmt: skip
_FRACTION = "<fraction>"
_URLS = ("request_uri", "uri", "document_uri")
_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_DIRECTIVE = re.compile(
    rf"""^[ \t]*(log_format\s+(?!=)(?:{_STRING}|\#.*|[^;'"\#])+
    | (?i:LogFormat)[ \t]+(?:{_STRING}) | CustomLog[ \t]+(?:{_STRING}|\S+)[ \t]+(?:{_STRING})
    | logformat[ \t]+[\w-]+[ \t]+.+)""",
    re.MULTILINE | re.VERBOSE,
)
_NGINX_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")
_APACHE_CODE = re.compile(r"%[<>!\d,]*(?:\{([^}]*)\})?[<>]?(\^\w\w|[a-zA-Z%])")
_SQUID_CODE = re.compile(r"""%["\['#/]?-?[\d.]*(?:\{([^}]*)\})?(?:\w+::)?([<>]?[a-zA-Z_]+|%)(?:\{([^}]*)\})?""")
_SQUIDS_OWN = re.compile(r"%\S{0,12}?(>a|>?r[um]|[<>]Hs|ts|<st)\b")


class Field(NamedTuple):
    name: str
    time_format: str = ""
    literal: str = ""  # what follows it


class Template(NamedTuple):
    dialect: str
    fields: tuple[Field, ...]  # the first is empty: its literal starts the line
    time_format: str  # of the fields named TIME or END_TIME, joined by spaces
    in_utc: bool


def is_pasted(text: str) -> bool:
    """Whether this is a format, and not a file's name."""
    codes = re.findall(r"\$\{?[a-z]|%[^\s%]{0,30}?[a-zA-Z]", text)
    return len(codes) > 2 and bool(re.search(r"[\s|,;\\]", text)) and not text.endswith((".toml", ".conf"))


def directives(configuration: str) -> list[str]:
    found = _DIRECTIVE.findall(re.sub(r"\\\r?\n", "", configuration))
    return [directive.strip() for directive in found if is_pasted(directive)]


def bare_format(text: str) -> list[str]:
    """A file's one line, if that is a format without its directive."""
    return [text.strip()] if "\n" not in text.strip() and is_pasted(text) else []


def variable_name(written: str) -> str:
    """A variable's name, from the way that any of the three servers spells it."""
    fields = parse(written).fields
    return fields[1].name if len(fields) == 2 else written


@lru_cache(maxsize=64)
def parse(text: str) -> Template:
    dialect, pattern = _unwrapped(text.strip())
    code, field_of = _DIALECTS[dialect]
    fields, at = [Field("")], 0
    for match in code.finditer(pattern):
        fields[-1] = fields[-1]._replace(literal=fields[-1].literal + pattern[at : match.start()])
        at = match.end()
        if match[0] == "%%":
            fields[-1] = fields[-1]._replace(literal=fields[-1].literal + "%")
        elif dialect == "apache" and match[2] == "t" and not match[1]:
            fields[-1:] = [fields[-1]._replace(literal=fields[-1].literal + "["), field_of(match)._replace(literal="]")]
        else:
            fields.append(field_of(match))
    fields[-1] = fields[-1]._replace(literal=fields[-1].literal + pattern[at:])
    fields = list(_with_one_time(_merged(fields)))
    time_format = " ".join(field.time_format for field in fields if field.time_format)
    return Template(dialect, tuple(fields), time_format, in_utc=dialect == "squid" and "tg" in pattern)


def _unwrapped(text: str) -> tuple[str, str]:
    """The dialect, and the format without its directive and its quotes."""
    if squid := re.match(r"logformat\s+[\w-]+\s+(.+)", text):
        return "squid", squid[1].strip()
    is_nginx = bool(_NGINX_VARIABLE.search(text)) and not re.match("(?i)LogFormat|CustomLog", text)
    is_wrapped = re.match(r"""(?i)log_?format\s|CustomLog\s|'|"(.*\\"|[^"]*"$)""", text)
    if is_wrapped and (strings := [found for found in re.findall(rf"({_STRING})|#.*", text) if found]):
        text = "".join(string[1:-1] for string in (strings if is_nginx else strings[-1:]))
    text = re.sub(r"""\\([\\"'t])""", lambda escape: escape[1].replace("t", "\t"), text)
    return "nginx" if is_nginx else "squid" if _SQUIDS_OWN.search(text) else "apache", text


def _nginx_field(match: re.Match[str]) -> Field:
    name = (match[1] or match[2]).lower()
    return Field(TIME, _NGINX_TIMES[name]) if name in _NGINX_TIMES else Field(name)


def _apache_field(match: re.Match[str]) -> Field:
    argument, code = match[1] or "", match[2]
    if code == "t":
        argument = re.sub("^(begin|end):?", "", argument)
        return Field(_FRACTION) if argument.endswith("_frac") else Field(TIME, _APACHE_TIMES.get(argument, argument))
    if code in "iC":
        return Field(_header_name("http" if code == "i" else "cookie", argument))
    return Field("remote_port" if match[0] == "%{remote}p" else _APACHE.get(code, match[0]))


def _squid_field(match: re.Match[str]) -> Field:
    argument, code = match[1] or match[3] or "", match[2]
    if code in ("tl", "tg"):
        return Field(END_TIME, argument or _COMMON_TIME)
    if code in ("ts", "tS", "tu"):
        return Field(_FRACTION) if code == "tu" else Field(END_TIME if code == "ts" else TIME, "unix_s")
    return Field(_header_name("http", argument) if code in (">h", ">ha") else _SQUID.get(code, match[0]))


def _header_name(prefix: str, header: str) -> str:
    return f"{prefix}_{header.lower().replace('-', '_')}"


_DIALECTS: dict[str, tuple[re.Pattern[str], Callable[[re.Match[str]], Field]]] = {
    "nginx": (_NGINX_VARIABLE, _nginx_field),
    "apache": (_APACHE_CODE, _apache_field),
    "squid": (_SQUID_CODE, _squid_field),
}


def _merged(fields: list[Field]) -> list[Field]:
    """Variables with nothing between them are one field, as are a host and its port, and seconds and a fraction."""
    merged = fields[:2]
    for field in fields[2:]:
        last = merged[-1]
        if field.name == _FRACTION and last.time_format and last.literal == ".":
            fraction = ".%f" if "%" in last.time_format else ""
            merged[-1] = Field(last.name, last.time_format + fraction, field.literal)
        elif not last.literal or (last.literal == ":" and field.name in ("server_port", "remote_port")):
            name = "request_uri" if field.name in _URLS else last.name
            merged[-1] = Field(name, last.time_format + field.time_format, field.literal)
        else:
            merged.append(field)
    return merged


def _with_one_time(fields: list[Field]) -> Iterator[Field]:
    """Keeps the first whole time, or the pieces of one. A time that a space ends is a field for each word."""
    is_whole = False
    for field in fields:
        *words, last = field.time_format.split(" ") if field.literal[:1] in " " else [field.time_format]
        for piece in [*(Field(field.name, word, " ") for word in words), field._replace(time_format=last)]:
            yield Field("<another time>", "", piece.literal) if is_whole and piece.time_format else piece
        is_whole |= bool(field.time_format) and ("%" not in field.time_format or "%z" in field.time_format)
