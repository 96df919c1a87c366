"""Mines a user's baskets, or baskets made from the events."""

from aislemap.errors import BadInputError
from aislemap.formats.baskets import as_lines
from aislemap.ports.recommender import BasketList, Itemset, Rule, RuleOptions, Score
from recommender_svc.rules import associations
from recommender_svc.rules.baskets import Baskets, from_entries, from_lines
from recommender_svc.rules.evaluation import evaluate
from recommender_svc.sources import Sources


class Rules:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def itemsets(self, options: RuleOptions, baskets: BasketList | None = None) -> list[Itemset]:
        return associations.itemsets(self._baskets(options, baskets), options)

    def rules(self, options: RuleOptions, baskets: BasketList | None = None) -> list[Rule]:
        return associations.rules(self._baskets(options, baskets), options)

    def evaluate_rules(self, options: RuleOptions, baskets: BasketList | None = None) -> list[Score]:
        return evaluate(self._baskets(options, baskets), options)

    def _baskets(self, options: RuleOptions, lines: BasketList | None) -> Baskets:
        if lines is not None:
            return from_lines(as_lines(lines))
        import numpy as np
        import polars as pl

        from recommender_svc.history import as_views

        if options.depth < 0:
            raise BadInputError("the depth cannot be negative")
        history = (self._sources.orders if options.by == "order" else self._sources.history)(options.of, options.depth)
        if options.by == "subscriber":
            history = history.with_columns(pl.col("session").min().over("subscriber")).sort("session")
        views = as_views(history)
        owners = np.zeros(views.session_count, np.int64)
        owners[views.sessions] = views.users
        baskets = from_entries(views.names, views.sessions, views.items)
        return baskets._replace(owners=owners, crowd=self._sources.crowd)
