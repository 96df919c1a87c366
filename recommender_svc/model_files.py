"""A model on disk: named arrays and a few facts in one file, which is mapped and so opens at once at any size."""

import math
import mmap
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from aislemap.errors import StateError
from aislemap.storage import filesystem
from recommender_svc.ragged import Array, offsets

FILE_NAME = "model"
_FORMAT = 1
_ALIGNMENT = 64


class Model(NamedTuple):
    facts: dict[str, Any]
    arrays: dict[str, Array]


class _Header(msgspec.Struct):
    format: int
    facts: dict[str, Any] = {}
    arrays: dict[str, tuple[str, tuple[int, ...]]] = {}  # type and shape, in the order that they follow


def write_model(path: Path, model: Model) -> None:
    shapes = {name: (array.dtype.str, array.shape) for name, array in model.arrays.items()}
    with path.open("wb") as file:
        file.write(msgspec.json.encode(_Header(_FORMAT, model.facts, shapes)) + b"\n")
        for array in model.arrays.values():
            file.write(bytes(-file.tell() % _ALIGNMENT))
            file.write(array.tobytes())


def read_model(path: Path) -> Model:
    try:
        with path.open("rb") as file:
            header = msgspec.json.decode(file.readline(), type=_Header)
            filesystem.check_format(path, header.format, _FORMAT)
            at, content = file.tell(), mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        arrays = {}
        for name, (kind, shape) in header.arrays.items():
            at += -at % _ALIGNMENT
            arrays[name] = np.frombuffer(content, kind, math.prod(shape), at).reshape(shape)
            at += arrays[name].nbytes
    except (msgspec.DecodeError, ValueError) as error:
        raise StateError(f"{path} is damaged: index or train again") from error
    return Model(header.facts, arrays)


def published_name(part: str, name: str) -> str:
    return f"recommender/{part}/{name}"


class Texts:
    """A list of strings inside a model, decoded one at a time."""

    def __init__(self, arrays: Mapping[str, Array], name: str) -> None:
        self._bytes, self._starts = arrays[f"{name}.bytes"].data, arrays[f"{name}.starts"].data

    @staticmethod
    def packed(name: str, texts: Iterable[str]) -> dict[str, Array]:
        encoded = list(map(str.encode, texts))
        starts = offsets(np.fromiter(map(len, encoded), np.int64, len(encoded)))
        return {f"{name}.bytes": np.frombuffer(b"".join(encoded), np.uint8), f"{name}.starts": starts}

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, number: int) -> str:
        return str(self._bytes[self._starts[number] : self._starts[number + 1]], "utf-8")

    def at(self, numbers: Iterable[int]) -> list[str]:
        content, starts = self._bytes, self._starts
        return [content[starts[number] : starts[number + 1]].tobytes().decode() for number in numbers]

    def all(self) -> list[str]:
        content, starts = bytes(self._bytes), self._starts.tolist()
        return list(map(bytes.decode, map(content.__getitem__, map(slice, starts, starts[1:]))))

    def holding(self, part: str) -> list[int]:
        """The places of the texts that have `part` in them."""
        found = re.finditer(b"(?=%b)" % re.escape(part.encode()), self._bytes)
        places = {bisect_right(self._starts, match.start()) - 1 for match in found}
        return sorted(place for place in places if part in self[place])

    def place_of(self, text: str) -> int:
        """Where a text stands, or would stand, in a sorted list."""
        return bisect_left(self, text)

    def number_of(self, text: str) -> int:
        """The place of a text in a sorted list, or -1."""
        at = self.place_of(text)
        return at if at < len(self) and self[at] == text else -1
