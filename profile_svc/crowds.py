"""Counts that say how large a crowd is, and nothing about any one subscriber in it."""

import random
from collections.abc import Iterable

import numpy as np
import polars as pl

from aislemap.ports.profile import MIN_SHOWN, in_tens
from aislemap.privacy.pseudonyms import Pseudonyms
from profile_svc.cohort import Cohort
from profile_svc.facts import Mask

NOISE = 3.0
"""The standard deviation of each layer of noise, in subscribers."""


def _blurred(count: int, key: Pseudonyms, layers: Iterable[object]) -> int | None:
    """The count with a layer of noise for each seed, rounded; None if too few.

    The noise is a secret function of its seeds, so asking again does not average it away.
    """
    noisy = count + sum(random.Random(key.of(str(seed))).gauss(0, NOISE) for seed in layers)
    return None if count < MIN_SHOWN else in_tens(round(noisy)) or None


def estimated(cohorts: list[Cohort], members: list[Mask], key: Pseudonyms, question: object) -> int | None:
    # One layer of noise follows the members, so rewording a rule does not average it away. The other follows
    # the rule, so equal estimates do not prove that two rules have the same members.
    who = sum(int(cohort.hashes[mask].sum()) for cohort, mask in zip(cohorts, members, strict=True))
    return _blurred(sum(map(np.count_nonzero, members)), key.derive("noise"), (who, question))


def estimated_population(cohorts: list[Cohort], key: Pseudonyms) -> int | None:
    return estimated(cohorts, [cohort.present for cohort in cohorts], key, "everyone")


def among(pseudonyms: pl.Series, others: pl.Series) -> pl.Series:
    """By 64 bits, as a roster tells subscribers apart. It is several times faster than by the whole text."""
    return pseudonyms.hash().is_in(others.hash().implode())


def each_once(pseudonyms: pl.Series) -> pl.Series:
    return pseudonyms.filter(pseudonyms.hash().is_first_distinct())


def singles_out(members: pl.Series, others: pl.Series) -> bool:
    """Whether two sets leave a small group: in both, or in only one of them."""
    shared = int(among(members, others).sum())
    return any(0 < group < MIN_SHOWN for group in (shared, len(members) - shared, len(others) - shared))
