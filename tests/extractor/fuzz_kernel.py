"""Fuzzes the kernel with atheris: `python -m tests.extractor.fuzz_kernel -max_total_time=600 [CORPUS]`.

The kernel runs as plain Python, so that atheris sees its branches and every access is checked against its array's
bounds. Its limits are shrunk, so that short inputs fill the buffers.
"""

import importlib
import io
import os
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from unittest import mock

import atheris

from extractor_svc.kernel import memory as m

MASK = (1 << 64) - 1
TOKENS = [b"\n", b"|", b" ", b'"', b"\\", b"[", b"]", b"{", b"}", b",", b":", b"\0", b"-", b"/", b"?", b"#", b"@", b"%"]
TOKENS += [b"jd.com", b"http://", b"http%3A", b"%25", b"\\x", b"\\ud83d\\ude00", b" HTTP/1.1", b"#fields\t", b'"a":']
TOKENS += [b'{"a":{"b":"', b'"}}\n', b"\xef\xbb\xbf", b"\xe4" * 120, b"a" * 63, b"|" * 70, b"GET ", b":80"]


class Checked:
    def __init__(self, array):
        self.cells = memoryview(array.reshape(-1) if hasattr(array, "reshape") else array)

    def __getitem__(self, at):
        return self.cells[self.within(at, 1)]

    def __setitem__(self, at, value):
        self.cells[self.within(at, 1)] = value & 255 if self.cells.itemsize == 1 else signed(value)

    def within(self, at, count):
        if not 0 <= at <= len(self.cells) - count:
            raise IndexError(f"{count} at {at} of {len(self.cells)}")
        return at

    def read(self, at, count):
        return self.cells[self.within(at, count) : at + count].tobytes()


def signed(value):
    return (value & MASK) - ((value >> 63 & 1) << 64)


def put_word(data, at, value):
    data.cells[data.within(at, 8) : at + 8] = value.to_bytes(8, "little", signed=True)


def read_file(data, at, count, descriptor, offset):
    return os.preadv(descriptor, [data.cells[data.within(at, count) : at + count]], offset)


@cache
def marks(low, high):
    return bytes(b"01"[low <= byte <= high] for byte in range(256))


def deposit(bits, mask):
    places = [place for place in range(64) if mask >> place & 1]
    return sum(1 << place for number, place in enumerate(places) if bits >> number & 1)


INTRINSICS = {
    "matches": lambda data, at, byte: int(data.read(at, 64).translate(marks(byte, byte))[::-1], 2),
    "between": lambda data, at, low, high: int(data.read(at, 32).translate(marks(low, high))[::-1], 2),
    "read_file": read_file,
    "_deposit": deposit,
    "prefetch": None,
    "word": lambda data, at: int.from_bytes(data.read(at, 8), "little", signed=True),
    "put_word": put_word,
    "first_bit": lambda bits: (bits & -bits).bit_length() - 1 if bits else 64,
    "bit_count": lambda bits: (bits & MASK).bit_count(),
}


def interpreted_kernel():
    numba = mock.Mock(njit=lambda **_: lambda function: function, cfunc=lambda *_, **__: lambda function: function)
    numba.extending.intrinsic = lambda function: INTRINSICS[function.__name__]
    sys.modules.update({"numba": numba, "numba.extending": numba.extending, "numba.core": numba.core})
    with atheris.instrument_imports(include=["extractor_svc.kernel", "aislemap.kernels.words"]):
        modules = ("sift", "domains", "addresses")
        sift, domains, addresses = (importlib.import_module(f"extractor_svc.kernel.{name}") for name in modules)
    extended = domains._extended
    domains._extended = lambda digest, byte: signed(extended(digest, byte))
    return vars(sift) | vars(domains) | vars(addresses)


def random_format(given):
    syntax, fields = given.ConsumeIntInRange(0, 3), given.ConsumeIntInRange(1, 4)
    parts = [Key(("a",)), Key(("a", "b"), exact=True), Key(("b",))] if syntax == m.JSON else list(range(fields))
    counts = [given.PickValueInList([1, 1, 0, m.MAX_PARTS]) for _ in range(m.COLUMNS)]
    columns = tuple((given.PickValueInList(parts),) * count for count in counts)
    steps = tuple(
        Step(given.PickValueInList([b" ", b'" ', b"|", b'] "', b"\r"]), given.ConsumeIntInRange(0, 31))
        for _ in range(2 if syntax == m.STEPPED else 0)
    )
    return Format(
        syntax, columns, given.PickValueInList(list(b'| \0"')), fields, steps, given.ConsumeBool(),
        given.ConsumeIntInRange(0, 2), given.ConsumeIntInRange(0, 2), given.ConsumeBool(), given.ConsumeBool(),
        given.PickValueInList(["", "", "jd.com", "x" * m.MAX_HOST_BYTES]),
    )  # fmt: skip


def sift_anything(data):
    given = atheris.FuzzedDataProvider(data)
    form, sifter = random_format(given), sieve.Sieve(HOSTS, given.ConsumeIntInRange(0, 2))
    chosen = given.ConsumeBytes(given.remaining_bytes())
    content = b"".join(bytes([byte]) if byte < 128 else TOKENS[byte % len(TOKENS)] for byte in chosen)
    accounted = 0

    def take():
        assert sifter._offsets[:, sifter.rows].max() + 32 <= sieve._TEXT_BYTES  # no column ran into the next
        records = sifter.take()
        assert all(url.isascii() for url in records["url"])
        return records.height

    LOG.write_bytes(content)
    sifter.use(form)
    with LOG.open("rb") if len(data) % 2 else io.BytesIO(content) as stream:
        for signal in sifter.sift(stream):
            accounted += take() if isinstance(signal, feed.Full) else len(signal) if type(signal) is list else 0
    assert accounted + take() + sifter.passed_over == sifter.records <= sifter.lines
    if len(data) % 4 == 0:
        head_start._Skimmer(HOSTS, 200).skimmed(LOG, 1, len(content), form)


if __name__ == "__main__":
    m.LINES_AT -= m.MAX_LINE_BYTES - 512
    m.MAX_LINE_BYTES, m.MAX_FIELDS = 512, 4
    KERNEL = interpreted_kernel()

    from extractor_svc import scanning
    from extractor_svc.hosts import HostTable
    from extractor_svc.reading import feed, head_start, sieve
    from extractor_svc.reading.plans import Format, Key, Step

    scanning.KERNEL.bound = lambda name, *arrays: partial(KERNEL[name], *map(Checked, arrays))
    feed.READ_BYTES, feed._ODD_LINES, sieve.BATCH_ROWS, sieve._TEXT_BYTES = 200, 3, 6, KERNEL["LARGEST_URL"] + 600
    HOSTS, FOLDER = HostTable(["jd.com", "a.jd.com", "3.cn"]), tempfile.TemporaryDirectory()
    LOG = Path(FOLDER.name) / "log"
    atheris.Setup([*sys.argv, "-max_len=400"], sift_anything)
    atheris.Fuzz()
