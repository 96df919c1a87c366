"""Keeps the next-step models: one of a user's file, and one of the events for each level."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import chain
from typing import cast, get_args

import numpy as np

from aislemap.errors import BadInputError, NotFoundError
from aislemap.formats.arguments import Table, many
from aislemap.ports.recommender import FILE, USUAL_PATHS, Answer, CommonPath, Level, NextOptions, Score, Trained
from aislemap.progress import Progress, unwatched
from recommender_svc.model_files import Model, Texts
from recommender_svc.models import Models
from recommender_svc.nextstep import model as models
from recommender_svc.nextstep.choices import Choices
from recommender_svc.nextstep.model import Predictor
from recommender_svc.nextstep.views import Views
from recommender_svc.ragged import Array, find
from recommender_svc.sources import Sources, check_top

MAX_PATH_LENGTH = 10
_PSEUDONYM = "S64"  # the hex digits of a SHA-256
_REST = 100  # live actions never stop, so a model takes them in after this many times its training time


class NextSteps:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._predictors = Models(sources.settings, "next", Predictor, is_personal=True)
        self._choices = Choices(sources)
        self._cleared: dict[str, tuple[Predictor, int]] = {}  # the ledger that each holds no one against
        self._catching_up = threading.Lock()

    def train_next(self, views: Table | None = None, level: Level = "items", progress: Progress = unwatched) -> Trained:
        from recommender_svc.history import as_views

        withheld = 0
        with self._predictors.changing():
            if views is None:
                facts, arrays = self._train_own(level, progress)
            else:
                history, withheld = self._sources.table_history(views)
                if history.is_empty():
                    raise BadInputError("there are no views to learn from")
                facts, arrays = model = models.train(as_views(history), 1, {}, progress)
                self._predictors.put(FILE, model)
        sessions = len(arrays["session_starts"]) - 1
        return Trained(len(arrays["items"]), sessions, len(arrays["counts"]), facts["learned_from"], withheld)

    def predict_next(self, sessions: Sequence[Sequence[str]], options: NextOptions) -> list[list[Answer]]:
        check_top(options.top)
        source = options.source or (FILE if self._predictors.exists(FILE) else "items")
        pseudonym = ""
        if options.subscriber:
            pseudonym = self._sources.pseudonyms.of(options.subscriber)
            self._sources.audit.record("next step", pseudonym, source=source)
        elif options.method == "paper":
            raise BadInputError("the paper's method reads one subscriber's matrix: name a subscriber")
        predictor = self._predictor(source)
        if not options.source and not len(predictor.names):
            raise NotFoundError("there is nothing to predict from: run `aislemap next train FILE`, or label some logs")
        sessions = [list(map(str, many(session, "a session"))) for session in many(sessions, "sessions")]
        self._choices.check_steps(source, predictor, [*chain.from_iterable(sessions), *options.only.exclude])
        allowed = self._choices.allowed(source, predictor, options.only)
        return predictor.predict(sessions, options.top, options.method, pseudonym, allowed, options.only.exclude)

    def common_paths(
        self, level: Level = USUAL_PATHS.level, length: int = USUAL_PATHS.length, top: int = USUAL_PATHS.top
    ) -> list[CommonPath]:
        import polars as pl

        check_top(top)
        if not 2 <= length <= MAX_PATH_LENGTH:
            raise BadInputError(f"a path has from 2 to {MAX_PATH_LENGTH} steps")
        arrays, names = self._views_for_paths(level)
        steps = {f"step{at}": pl.col("items").shift(-at) for at in range(length)}
        paths = (
            pl.LazyFrame({name: arrays[name] for name in ("items", "sessions", "users")})
            .with_columns(**steps)
            .filter(pl.col("sessions") == pl.col("sessions").shift(1 - length))
            .group_by(*steps)
            .agg(count=pl.len(), subscribers=pl.col("users").n_unique())
            .with_columns(share=pl.col("count") / pl.col("count").sum().over(list(steps)[:-1]))
            .filter(pl.col("subscribers") >= self._sources.crowd)
            .sort(-pl.col("count").cast(pl.Int64), *steps)
            .head(top)
        )
        rows = paths.collect().iter_rows()
        return [CommonPath(tuple(names[item] for item in row[:length]), *row[length:]) for row in rows]

    def evaluate_next(self, options: NextOptions, views: Table | None = None) -> list[Score]:
        from recommender_svc.history import as_views

        check_top(options.top)
        if views is not None:
            return models.evaluate(as_views(self._sources.table_history(views)[0]), 1, options.top)
        if options.source == "file":
            return models.evaluate(Views.unpacked(self._predictor(FILE).arrays), 1, options.top)
        return models.evaluate(self._own_views(options.source or "items"), self._sources.crowd, options.top)

    def _views_of(self, pseudonym: str) -> list[Answer]:
        predictor = self._predictors.get(FILE)
        if predictor is None:
            return []
        items = predictor.arrays["items"][predictor.arrays["users"] == predictor.pseudonyms.number_of(pseudonym)]
        return [Answer(predictor.names[item], 0, "a view in the file that was trained on") for item in items.tolist()]

    def _purge_models(self, before: datetime | None) -> int:
        """Models of the events are deleted, and train again from what the purge left."""
        with self._predictors.changing():
            for level in get_args(Level):
                self._predictors.remove(level)
            self._cleared.clear()
            return self._forget_in_file(before)

    def _predictor(self, source: str) -> Predictor:
        predictor = self._predictors.get(source)
        if not (predictor and self._may_answer(source, predictor)):
            return self._renewed(source)
        # A model that only lacks the latest views goes on answering the other callers while one of them trains it.
        if self._is_behind(source, predictor) and self._catching_up.acquire(blocking=False):
            try:
                return self._renewed(source)
            finally:
                self._catching_up.release()
        return predictor

    def _renewed(self, source: str) -> Predictor:
        with self._predictors.changing():
            predictor = self._predictors.get(source)
            if source == FILE:
                self._forget_in_file(None)
            elif not predictor or self._is_behind(source, predictor) or not self._may_answer(source, predictor):
                self._train_own(cast(Level, source), unwatched)
            predictor = self._predictors.get(source)
        if predictor is None:
            raise NotFoundError("no file has been trained on: run `aislemap next train FILE`")
        return predictor

    def _is_behind(self, source: str, predictor: Predictor) -> bool:
        sources, facts = self._sources, predictor.facts
        return source != FILE and (
            sources.events.revision() != facts["events"]
            or (time.time() > facts["rests_until"] and facts["profiles"] != sources.profiles.revision())
        )

    def _may_answer(self, source: str, predictor: Predictor) -> bool:
        """Not if it holds a suppressed subscriber, or was trained under other sensitive rules."""
        sources = self._sources
        if source != FILE and predictor.facts["rules"] != sources.sensitivity.fingerprint:
            return False
        if len(predictor.pseudonyms) and self._cleared.get(source) != (predictor, version := sources.ledger.version()):
            if len(self._suppressed_users(predictor)):
                return False
            self._cleared[source] = predictor, version
        return True

    def _suppressed_users(self, predictor: Predictor) -> Array:
        suppressed = np.array(self._sources.ledger.suppressed().to_list(), _PSEUDONYM)
        users, held = find(predictor.arrays["pseudonyms.bytes"].view(_PSEUDONYM), suppressed)
        found: Array = users[held]
        return found

    def _forget_in_file(self, before: datetime | None) -> int:
        """Trains again without the views that must go, since the blend learned from them too."""
        if (predictor := self._predictors.get(FILE)) is None:
            return 0
        gone = np.isin(predictor.arrays["users"], self._suppressed_users(predictor))
        if before:
            gone |= predictor.arrays["stored_at"] < before.timestamp()
        if gone.all():
            self._predictors.remove(FILE)
        elif gone.any():
            self._predictors.put(FILE, models.train(Views.unpacked(predictor.arrays).only(~gone), 1, {}))
        return int(gone.sum())

    def _views_for_paths(self, level: Level) -> tuple[Mapping[str, Array], Texts | list[str]]:
        """Those of a model that is up to date. Training one would take far longer than reading them."""
        predictor = self._predictors.get(level)
        if predictor and not self._is_behind(level, predictor) and self._may_answer(level, predictor):
            return predictor.arrays, predictor.names
        views = self._own_views(level)
        return views._asdict(), views.names

    def _own_views(self, level: Level) -> Views:
        from recommender_svc.history import as_views

        return as_views(self._sources.history(level))

    def _train_own(self, level: Level, progress: Progress) -> Model:
        sources, started = self._sources, time.time()
        stamps = {
            "events": sources.events.revision(),
            "catalogued": [] if level == "categories" else sources.catalogued_stores(),
            "profiles": sources.profiles.revision(),
            "rules": sources.sensitivity.fingerprint,
        }
        model = models.train(self._own_views(level), sources.crowd, stamps, progress)
        model.facts["rests_until"] = started + _REST * (time.time() - started)
        self._predictors.put(level, model)
        return model
