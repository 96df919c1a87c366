"""The fold's arithmetic, against the documented rules applied one event at a time."""

from collections import Counter
from itertools import groupby

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from profile_svc.roster import digests_of, pseudonyms_of
from profile_svc.visits import NO_NUMBERS, Numbers, facts_of

VIEW, CART, PURCHASE, CALL, SITE = range(5)
DAY = 86_400
# Neighbours differ only in bits that the quick sorts leave out.
PEOPLE = ["00" * 7 + "01" + "ab" * 24, "00" * 7 + "02" + "cd" * 24, "f" * 64]
ITEMS = [1, 2, 2**63]
SECONDS = [100 * DAY + offset for offset in (-1801, -1800, -3, 0, 2, 5, 11, 1805, 4000, DAY)]
EVENTS = st.tuples(
    *map(st.sampled_from, (PEOPLE, [0, 7], ITEMS, SECONDS, [VIEW, CART, PURCHASE, CALL, SITE], [0, 30, 60]))
)


def plainly(events, days):
    totals = Counter()
    for (person, label, _), alike in groupby(sorted(events, key=lambda e: (*e[:5], -e[5])), lambda e: e[:3]):
        own, last_of_kind = [event[3:] for event in alike], {}
        opens = [at == 0 or time - own[at - 1][0] > 1800 for at, (time, _, _) in enumerate(own)]
        visits = [(sum(opens[: at + 1]), time // DAY) for at, (time, _, _) in enumerate(own)]
        viewed = {visit for visit, (_, kind, _) in zip(visits, own, strict=True) if kind == VIEW}
        for (time, kind, dwell), is_first, visit in zip(own, opens, visits, strict=True):
            counts = is_first and visit not in viewed if kind >= CALL else time - last_of_kind.get(kind, 0) > 5
            last_of_kind[kind] = time
            if counts and time // DAY in days:
                score = {CART: 300, PURCHASE: 500}.get(kind) or (100 + dwell / 6) / (2 if kind == SITE else 1)
                totals[person, label, time // DAY] += score
    return sorted(totals.items())


@given(st.lists(EVENTS, min_size=1, max_size=40), st.sets(st.sampled_from([99, 100, 101]), min_size=1))
def test_facts_follow_the_rules_in_any_order_of_events(events, days):
    people, labels, items, seconds, kinds, dwells = zip(*events, strict=True)
    columns = digests_of(pl.Series(people)), items, np.array(seconds) * 10**6, kinds, dwells, labels
    numbers = Numbers(*(np.array(column, like.dtype) for column, like in zip(columns, NO_NUMBERS, strict=True)))
    digests, facts = facts_of(numbers, np.array(list(days)))
    keys = zip(pseudonyms_of(digests).gather(facts.member), facts.label, facts.day, strict=True)
    assert list(zip(keys, (facts.score.astype(float) * 100).round(1), strict=True)) == plainly(events, days)


def test_pseudonyms_are_decoded_across_slices_and_chunks():
    digests = np.frombuffer(np.random.default_rng(0).bytes(32 * 20_000), "V32")
    pseudonyms = pl.concat([pseudonyms_of(digests[:9000]), pseudonyms_of(digests[9000:])], rechunk=False)
    assert digests_of(pseudonyms[3:]).tobytes() == digests[3:].tobytes()
