"""How a crawl is told to a person."""

from aislemap.ports.crawler import Crawl, State

_GAPS_TOLD = 10


def outcome(crawl: Crawl) -> str:
    tally = crawl.tally
    if crawl.order.kind == "form":
        coverage = "unknown" if tally.coverage is None else f"{int(tally.coverage * 10_000) / 100:g}%"
        found = f"{tally.items} rows in {tally.queries} queries ({tally.pages} pages); coverage {coverage}"
    else:
        found = f"{tally.items} items of {crawl.order.store} from {tally.pages} pages"
    lines = [
        f"Crawl {crawl.crawl_id} {crawl.state}{f': {crawl.reason}' if crawl.reason else ''}.",
        f"It found {found}.",
    ]
    if tally.gap_count:
        lines.append(f"Out of reach ({tally.gap_count}):")
        lines += [f"  {gap.where}: {gap.reason}" for gap in tally.gaps[:_GAPS_TOLD]]
    if tally.gap_count > _GAPS_TOLD:
        lines.append(f"`aislemap crawl show {crawl.crawl_id}` lists more.")
    if crawl.state in (State.CANCELLED, State.STOPPED):
        lines.append(f"`aislemap crawl resume {crawl.crawl_id}` goes on from here.")
    if crawl.state is State.BLOCKED and crawl.order.kind != "form":
        lines.append("The crawler evades nothing: ask the store for a feed, and use `aislemap catalog import`.")
    # A site chose some of these words, and a terminal obeys control characters.
    return "\n".join("".join(filter(str.isprintable, line)) for line in lines)
