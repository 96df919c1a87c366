"""The driver's side of the reduce step: has the staged rows searched for duplicates."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter

from aislemap.batching import grouped
from aislemap.storage.events import EventLog, Part
from aislemap.storage.events.rows import ALL_TIME, Period, covering
from aislemap.storage.events.spans import Limit
from aislemap_app.workflows.label.workers import Workers
from extractor_svc.duplicates import VISIT_MICROSECONDS, Reduced, ReduceTask

TASK_ROWS = 3_000_000
_LEAST_ROWS = 3000  # that a part counts for, which bounds a task's size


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
    tasks, ahead, identity = [], list[Part](), log.state["identity"]
    for parts in grouped(sorted(staged, key=attrgetter("earliest")), lambda p: max(p.rows, _LEAST_ROWS), TASK_ROWS):
        period = (covering(part.period for part in parts) or ALL_TIME).widened(margin)
        ahead = [part for part in ahead if part.period.meets(period)]
        near = [span for span, of_rows in leaving.items() if of_rows.meets(period)]
        tasks.append(ReduceTask(identity, parts, ahead, near, list(doubted), domains))
        ahead = ahead + parts
    total = Reduced()
    for reduced in workers.engine.map(workers.reduce_shard, tasks):
        total.add(reduced)
    return total


def limits_of_overlaps(log: EventLog, reduced: Reduced, own: tuple[Limit, ...]) -> dict[int, set[Limit]]:
    """By new span. Where it repeats another log's records, the consent list that those were read under holds too."""
    others = {span.id: span for span in log.spans.by_id({other for _, other in reduced.overlaps})}
    limits = defaultdict[int, set[Limit]](set)
    for span, other in ((span, others[other]) for span, other in reduced.overlaps if other in others):
        for listing, period in other.limits:
            shared = other.period if period == ALL_TIME else period
            if shared and Limit(listing, ALL_TIME) not in own:
                limits[span].add(Limit(listing, shared))
    return limits
