"""How one file's lines split, and the same as the kernel's plan."""

import re
from array import array

import msgspec

from aislemap.errors import BadInputError
from extractor_svc.kernel import memory as m

VALUE_SEPARATOR = "\x1f"
_IN_A_URL = re.compile(r"[\w.:/%-]", re.ASCII)


class Key(msgspec.Struct, frozen=True):
    """The way to a value in nested JSON or Parquet."""

    path: tuple[str, ...]
    exact: bool = False  # otherwise the first such key counts, at any depth


class Step(msgspec.Struct, frozen=True):
    """The text that ends a field, and the kernel's flags for it."""

    literal: bytes
    flags: int = 0


Columns = tuple[tuple[int | Key, ...], ...]  # the parts of each of the kernel's columns; fields count from 0


class Format(msgspec.Struct, frozen=True):
    syntax: int
    columns: Columns
    separator: int = 0
    fields: int = 0
    steps: tuple[Step, ...] = ()  # the last serves every further field
    comments: bool = False  # `#` starts a comment or a header
    escapes: int = 0
    spelling: int = m.AS_SENT
    request_line: bool = False  # the URL stands between a method and a version
    other_lines: bool = False  # a line that does not split so is no request, and not malformed
    default_host: str = ""

    def __post_init__(self) -> None:
        # The kernel checks no bounds, and a format may come over the network.
        def fits(part: int | Key) -> bool:
            if isinstance(part, int):
                return self.syntax != m.JSON and 0 <= part < self.fields
            return self.syntax == m.JSON and bool(part.path) and all(2 < len(_quoted(key)) < 256 for key in part.path)

        if not (
            self.syntax in (m.DELIMITED, m.SPACED, m.JSON, m.STEPPED)
            and self.separator in range(256)
            and self.separator != ord("\n")
            and self.fields in range(m.MAX_FIELDS + 1)
            and len(self.columns) == m.COLUMNS
            and all(len(parts) <= m.MAX_PARTS and all(map(fits, parts)) for parts in self.columns)
            and bool(self.steps) == (self.syntax == m.STEPPED)
            and all(step.literal and b"\n" not in step.literal for step in self.steps)
            and self.escapes in range(3)
            and len(self.default_host.encode()) <= m.MAX_HOST_BYTES
        ):
            raise BadInputError("the layout's columns lie outside its fields")

    def with_column(self, column: int, parts: tuple[int | Key, ...]) -> "Format":
        columns = (*self.columns[:column], parts, *self.columns[column + 1 :])
        return msgspec.structs.replace(self, columns=columns, fields=self._fields_for(columns))

    def of_values(self) -> "Format":
        """For lines that hold just this format's columns, in the kernel's order."""
        columns = tuple((number,) if parts else () for number, parts in enumerate(self.columns))
        return msgspec.structs.replace(
            self, syntax=m.DELIMITED, columns=columns, separator=ord(VALUE_SEPARATOR), fields=m.COLUMNS, steps=(),
            comments=False,
        )  # fmt: skip

    def _fields_for(self, columns: Columns) -> int:
        return fields_needed(columns) if self.syntax == m.STEPPED else self.fields


def fields_needed(columns: Columns) -> int:
    return 1 + max((part for parts in columns for part in parts if isinstance(part, int)), default=-1)


def planned(form: Format) -> "tuple[array[int], bytearray]":
    """The plan, and the literals that it points into."""
    literals = bytearray()

    def placed(literal: bytes) -> int:
        literals.extend(literal)
        return len(literals) - len(literal)

    def path_of(key: Key) -> bytes:
        return bytes([key.exact]) + b"".join(bytes([len(text)]) + text for text in map(_quoted, key.path)) + b"\0"

    columns = [[part if isinstance(part, int) else placed(path_of(part)) for part in parts] for parts in form.columns]
    first_host = next((parts[0] for parts in columns[m.HOST :] if parts), -1)
    # The short cut finds the end of a host, but not that of its field.
    field_end = form.separator if form.syntax in (m.DELIMITED, m.SPACED) else -1
    is_confusing = field_end >= 0 and (form.request_line or bool(_IN_A_URL.match(chr(field_end))))
    plan = [form.syntax, form.separator, form.fields, ord("#") if form.comments else -1, form.escapes, form.spelling]
    plan += [form.request_line, form.other_lines, len(form.default_host.encode())]
    plan += [not (form.default_host or is_confusing), first_host, field_end]
    plan += [slot for parts in columns for slot in (*parts, *[-1] * (m.PART_SLOTS - len(parts)))]
    steps = [[placed(step.literal), len(step.literal), step.flags] for step in form.steps]
    plan += [slot for step in steps + steps[-1:] * (form.fields - len(steps)) for slot in step]
    return array("q", plan), literals + bytes(m.PADDING)


def _quoted(key: str) -> bytes:
    return msgspec.json.encode(key)
