"""The driver's side of the reduce step: has the staged rows searched for duplicates."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from operator import attrgetter

from aislemap.batching import grouped
from aislemap.storage.events import EventLog, Part
from aislemap.storage.events.first_release import ROSTER_LIMIT
from aislemap.storage.events.left_out import Coincidence
from aislemap.storage.events.rows import ALL_TIME, AREAS, Period, covering
from aislemap.storage.events.spans import Limit, Span
from aislemap_app.workflows.label.workers import Workers
from extractor_svc.duplicates import Reduced, ReduceTask
from extractor_svc.revisits import VISIT_MICROSECONDS

TASK_ROWS = 1_000_000
_LEAST_ROWS = 3000  # that a part counts for, which bounds a task's size
_EARLIEST = attrgetter("earliest")
_NO_SPAN = 0  # of the first release's rows


def reduce_staged(
    log: EventLog,
    workers: Workers,
    staged: Sequence[Part],
    leaving: Mapping[int, Period],
    doubted: Collection[int] = (),
    store_of_domain: Mapping[str, str] | None = None,
) -> Reduced:
    """Tasks follow one another in time, so that each has few rivals."""
    domains, margin = (None, 0) if store_of_domain is None else (dict(store_of_domain), VISIT_MICROSECONDS)
    tasks, ahead, taken, identity = [], list[Part](), 0, log.state["identity"]
    new = sorted((part for part in staged if part.folder in AREAS), key=_EARLIEST)
    for parts in grouped(new, lambda p: max(p.rows, _LEAST_ROWS), TASK_ROWS):
        period = (covering(part.period for part in parts) or ALL_TIME).widened(margin)
        ahead = [part for part in ahead if part.period.meets(period)]
        near = [span for span, of_rows in leaving.items() if of_rows.meets(period)]
        taken += len(parts)
        behind = new[taken : bisect_right(new, period.latest, key=_EARLIEST)] if margin else []
        tasks.append(ReduceTask(identity, parts, ahead, near, list(doubted), domains, behind))
        ahead = ahead + parts
    total = Reduced([part for part in staged if part.folder not in AREAS])
    for reduced in workers.engine.map(workers.reduce_shard, tasks):
        total.add(reduced)
    return total


def limits_of_overlaps(
    log: EventLog, reduced: Reduced, coincidences: Iterable[Coincidence], own: Collection[Limit], reach: frozenset[str]
) -> dict[int, set[Limit]]:
    """By new span. Where it repeats another's records, the consent that those were read under holds for their hours."""
    newcomers, strays = Counter[tuple[int, int]](), Counter[tuple[int, int]]()
    for each in coincidences:
        newcomers[each.span, each.earlier] += each.newcomers
        strays[each.span, each.earlier] += each.strays
    sharing = set(reduced.overlaps)
    if of_first_release := {span for span, other in sharing if other == _NO_SPAN}:
        rostered = [other.id for other in log.spans.meeting(ALL_TIME) if other.limits == (ROSTER_LIMIT,)]
        sharing.update(product(of_first_release, rostered))
    pairs = sharing | set(+newcomers)
    others = {span.id: span for span in log.spans.by_id({other for _, other in pairs})}

    def repeats(span: int, other: Span) -> bool:
        pair = span, other.id
        is_counted = reach <= other.reach and other.limits != (ROSTER_LIMIT,)  # for every host that is known now
        return not is_counted or (newcomers[pair] > 0 and (pair in sharing or not strays[pair]))

    limits = defaultdict[int, set[Limit]](set)
    for span, other in ((span, others[other]) for span, other in pairs if other in others):
        for limit in set(other.limits).difference(own) if repeats(span, other) else ():
            if hours := other.period if limit.period == ALL_TIME else limit.period:
                limits[span].add(limit._replace(period=hours))
    return limits
