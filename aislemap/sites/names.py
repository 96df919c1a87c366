"""What a host's own words say: its trade, and whether it is a site's front door or its machinery."""

from functools import cache
from pathlib import Path

import polars as pl

from aislemap.settings import Section, read_toml


class _Words(Section, frozen=True):
    front: str
    machinery: str
    sensitive: str
    misleading: str
    categories: dict[str, str]


class HostNames:
    def __init__(self, words: _Words) -> None:
        self.categories = list(words.categories)
        self._category_of = {word: name for name, text in words.categories.items() for word in text.split()}
        self._sensitive, self._misleading = words.sensitive.split(), words.misleading.split()
        self._front = rf"^(?:(?:{'|'.join(words.front.split())})\.)*$"
        self._machinery = rf"(?:^|[.-])(?:{'|'.join(words.machinery.split())})\d*[.-]"

    def read(self, sites: pl.Series) -> pl.DataFrame:
        """`sensitive`, and the `category` of each registered name whose words all point to one."""
        name = pl.lit(".") + pl.col("site").str.extract(r"^([^.]*)").str.replace_all(r"[-_\d]+", ".") + "."
        name = name.str.replace_many(self._misleading, ["_"])
        said = name.str.extract_many(list(self._category_of), overlapping=True)
        said = said.list.eval(pl.element().replace_strict(self._category_of, return_dtype=pl.String)).list.unique()
        return sites.to_frame("site").select(
            category=pl.when(said.list.len() == 1).then(said.list.first()),
            sensitive=(name + pl.col("site").str.extract(r"([^.]*)$") + ".").str.contains_any(self._sensitive),
        )

    def roles(self, hosts: pl.Series, domains: pl.Series) -> pl.DataFrame:
        """By the labels before its domain: `front` for `www.` and the like, `machinery` for `cdn.` or `api.`."""
        before = hosts.str.strip_suffix(domains)
        return pl.select(front=before.str.contains(self._front), machinery=before.str.contains(self._machinery))


@cache
def host_names() -> HostNames:
    return HostNames(read_toml(Path(__file__).with_name("names.toml"), _Words))
