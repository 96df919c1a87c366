"""The shapes of the sensitive rules: those that ship, and those that users add."""

import re
from functools import cache
from pathlib import Path

from aislemap.errors import BadInputError, LimitError
from aislemap.formats.hosts import host_of
from aislemap.settings import Section, read_toml

RULES_FILE = Path(__file__).with_name("sensitive.toml")
LANGUAGES_FILE = Path(__file__).with_name("sensitive_languages.toml")
MAX_OWN_TOPICS = 25  # in one file: each topic is a bit of one number

Terms = str | tuple[str, ...]
"""A list, or one text with commas or line breaks between the terms, which TOML reads much faster."""


class Topic(Section, frozen=True):
    words: Terms = ()  # sensitive wherever they stand
    levels: Terms = ()  # the same in a path; too loose for a title or a search, unless they are all of it
    names: Terms = ()  # sensitive as a whole part of a level
    roots: Terms = ()  # sensitive as the whole first level
    harmless: Terms = ()  # phrases that hold one of `words` or `unless` and mean something else
    unless: Terms = ()  # the topic does not apply beside one of these, or below a level that is all about them
    beside: Terms = ()  # the topic does not apply in the same part of a level
    hosts: Terms = ()
    examples: Terms = ()
    counterexamples: Terms = ()


class Shipped(Section, frozen=True):
    departments: Terms
    everyday: Terms
    fillers: Terms
    conjunctions: Terms
    topics: dict[str, Topic]


class Additions(Section, frozen=True):
    topics: dict[str, Topic] = {}  # noqa: RUF012 - msgspec copies it

    def __post_init__(self) -> None:
        if len(self.topics) > MAX_OWN_TOPICS:
            raise LimitError(f"sensitive rules may name {MAX_OWN_TOPICS} topics")


@cache
def shipped_rules() -> Shipped:
    return read_toml(RULES_FILE, Shipped)


def shipped_languages() -> dict[str, dict[str, str]]:
    return read_toml(LANGUAGES_FILE, dict[str, dict[str, str]])


def listed(terms: Terms) -> list[str]:
    lines = terms if isinstance(terms, str) else ",".join(terms)
    return [term for written in lines.replace("\n", ",").replace("，", ",").split(",") if (term := written.strip())]


def example_paths(paths: Terms) -> list[str]:
    return [path for path in (paths.splitlines() if isinstance(paths, str) else paths) if path.strip()]


def domain_of(written: str) -> str:
    if re.search("[/:]", written) or not (domain := host_of(written.removeprefix("*").strip("."))):
        raise BadInputError(f"{written!r} is not a host name; write it like pharmacy.example")
    return domain
