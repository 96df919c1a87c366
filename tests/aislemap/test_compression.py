"""Packed files give their content whole, or an error."""

import gzip
import random

import pytest
from backports import zstd

from aislemap.errors import BadInputError
from aislemap.formats.compression import open_text, opened

CONTENT = random.Random(1).randbytes(20_000).hex().encode() * 130


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("pack", [lambda content: gzip.compress(content, 1), zstd.compress])
def test_joined_parts_are_read_whole_and_a_cut_one_is_refused(tmp_path, pack, threads):
    path, packed = tmp_path / "log", pack(CONTENT[:99]) + pack(CONTENT[99:])
    path.write_bytes(packed)
    with opened(path, threads) as file:
        assert file.read(7) + file.read() == CONTENT
    for cut in (2, len(packed) // 2):
        path.write_bytes(packed[:-cut])
        with pytest.raises(BadInputError, match="cut short"), opened(path, threads) as file:
            file.read()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_follows_its_byte_order_mark(tmp_path, encoding):
    (tmp_path / "list").write_bytes(gzip.compress("张三\r\n".encode(encoding)))
    with open_text(tmp_path / "list") as text:
        assert text.read() == "张三\r\n"
