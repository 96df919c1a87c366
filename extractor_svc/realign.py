"""Mends a line with too many fields: a URL, agent or referer held the separator, or a GBK character held its byte."""

import re

from extractor_svc.kernel import memory as m
from extractor_svc.probe import split_fields
from extractor_svc.sieve import Format

MENDED = Format(m.DELIMITED, separator=0, fields=m.COLUMNS, columns=list(range(m.COLUMNS)))
_HOST = r"[\w-]+(?:\.[\w-]+)+\.?(?::\d+)?"
_IS_HOST = re.compile(rf"(?:{_HOST}|-|)$", re.ASCII).match
_IS_URL = re.compile(rf"(?i)(?:(?:https?(?::|%3A))?//)?({_HOST})(?:[/?]|$)|https?%3A|/|-?$", re.ASCII).match
# An agent has a space, or a name and a version; a referer starts with a scheme or a host.
_IS_NEXT_FIELD = re.compile(rf"(?i)https?(?::|%3A)|(?://)?{_HOST}/|[^=&]* |[\w.-]+/[\w.+-]+$", re.ASCII).match
_SHAPES = str.maketrans("012345678abcdefABCDEF", "9" * 21)


class Realigner:
    def __init__(self, form: Format, encoding: str, sample: list[bytes]) -> None:
        self._form, self._encoding, self._separator = form, encoding, chr(form.separator)
        self._columns = [column if isinstance(column, int) else None for column in form.columns]
        self._regular = [row for line in sample if len(row := self._split(line)) == form.fields]

    def mended(self, line: bytes) -> bytes | None:
        """The line's values in the MENDED format, or None where they cannot be told apart."""
        row = self._split(line)
        values = self._values(row, len(row) - self._form.fields)
        return values and "\0".join(value.replace("\0", " ") for value in values).encode()  # type: ignore[return-value]

    def _split(self, line: bytes) -> list[str]:
        text = line.decode(self._encoding, "replace").strip("\r\x01" if self._separator != "\x01" else "\r")
        if self._form.syntax == m.SPACED:
            return text.split()
        quoted = split_fields(text, self._separator)
        return quoted if len(quoted) >= self._form.fields else text.split(self._separator)

    def _values(self, row: list[str], extra: int) -> list[str] | None:
        if extra <= 0:
            return None if extra else ["" if column is None else row[column] for column in self._columns]
        url, host = self._columns[m.URL], self._columns[m.HOST]
        anchor = host if url is None else url
        assert anchor is not None
        placings = [
            (self._disagreement(row, shift, host_shift), shift, abs(host_shift - shift), host_shift)
            for shift in range(min(extra, m.MAX_SHIFT) + 1)
            if url is None or _IS_URL(row[url + shift].strip())
            for host_shift in ([shift] if host is None else self._shifts(host, anchor, shift, extra))
            if host is None or _IS_HOST(row[host + host_shift].strip())
        ]
        if not placings:
            return None
        _, shift, _, host_shift = min(placings)
        values: list[str | None] = []
        for number, column in enumerate(self._columns):
            if column is None:
                values.append("")
            elif number == m.URL:
                room = host_shift if host is not None and host > column else extra
                values.append(self._whole_url(row[column + shift : column + room + 1]))
            elif number == m.HOST:
                values.append(row[column + host_shift])
            else:
                values.append(
                    self._usual_value(row, column, self._shifts(column, anchor, shift, extra), column > anchor)
                )
        return None if None in values[: m.END] else [value or "" for value in values]

    @staticmethod
    def _shifts(column: int, anchor: int, shift: int, extra: int) -> range:
        if column == anchor:
            return range(shift, shift + 1)
        return range(shift + 1) if column < anchor else range(shift, min(extra, shift + m.MAX_SHIFT) + 1)

    def _disagreement(self, row: list[str], shift: int, host_shift: int) -> int:
        """0 where the host column and the URL fit together, 1 where only one says anything, 2 where they differ."""
        url, host = self._columns[m.URL], self._columns[m.HOST]
        path = "" if url is None else row[url + shift].strip(" -")
        named = "" if host is None else row[host + host_shift].strip(" -").partition(":")[0].lower()
        in_url = (((found := _IS_URL(path)) and found[1]) or "").partition(":")[0].lower()
        if not named and not in_url:
            return 3
        if not named or not path:
            return 1
        return 0 if in_url in ("", named) else 2

    def _whole_url(self, pieces: list[str]) -> str:
        count = 1
        while count < len(pieces) and not _IS_NEXT_FIELD(pieces[count]):
            count += 1
        return self._separator.join(pieces[:count]).rstrip(self._separator)

    def _usual_value(self, row: list[str], column: int, shifts: range, after_url: bool) -> str | None:
        """Of the values that could be the column's, the one shaped as on the file's regular lines."""
        values = [row[column + shift] for shift in shifts]
        if len(set(values)) == 1:
            return values[0]
        shapes = {regular[column].translate(_SHAPES) for regular in self._regular}
        fitting = [value for value in values if value.translate(_SHAPES) in shapes]
        # Free text lies around the URL, so the column most likely keeps its place counted from its own end of the line.
        outer = values[-1] if after_url else values[0]
        if len(set(fitting)) == 1:
            return fitting[0]
        return outer if outer in fitting or not shapes else None
