"""RemotePath's own logic, on fsspec's in-memory file system. test_storage.py has the real servers."""

import os

from hypothesis import given
from hypothesis import strategies as st

from aislemap.storage import filesystem

NAMES = st.text("ab*?[]#% 日.", min_size=1, max_size=4).filter(lambda name: name.strip("."))


@given(st.dictionaries(NAMES, st.dictionaries(NAMES, st.binary(max_size=9), min_size=1, max_size=3), max_size=3))
def test_any_names_are_written_listed_and_found_again_by_their_text(folders):
    root = filesystem.location(f"memory://{os.urandom(6).hex()}/root")
    written = {root / folder / name: content for folder, files in folders.items() for name, content in files.items()}
    for path, content in written.items():
        with filesystem.writing(path) as file:
            file.write(content)
    listed = [path for path in root.rglob("*") if path.is_file()]
    assert {filesystem.location(str(path)): path.read_bytes() for path in listed} == written
    assert [path.stat().st_size for path in listed] == [len(written[path]) for path in listed]
    filesystem.remove_tree(root)
    assert not list(root.rglob("*"))


def test_spellings_of_one_place_are_equal_and_stay_below_their_origin():
    assert filesystem.location("MEMORY://host//a/./b/") == filesystem.location("memory://host/a/b")
    assert str(filesystem.location("memory://host/../../a")) == "memory://host/a"
