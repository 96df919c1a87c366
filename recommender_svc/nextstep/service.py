"""Keeps the next-step models: one of a user's file, and one of the events for each level."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, cast, get_args

import numpy as np

from aislemap.errors import BadInputError, NotFoundError
from aislemap.ports.recommender import FILE, Answer, CommonPath, Level, NextOptions, Score, Trained
from aislemap.progress import Progress, unwatched
from recommender_svc.model_files import Model, Opened, read_model, write_model
from recommender_svc.nextstep import model as models
from recommender_svc.nextstep.model import Predictor
from recommender_svc.nextstep.views import Views
from recommender_svc.ragged import Array, find
from recommender_svc.sources import Sources, check_top

if TYPE_CHECKING:
    import polars as pl

MAX_PATH_LENGTH = 10
_PART = "next"
_PSEUDONYM = "S64"  # the hex digits of a SHA-256
_REST = 100  # live actions never stop, so a model takes them in after this many times its training time


class NextSteps:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._predictors = Opened(lambda path: Predictor(read_model(path)))
        self._cleared: dict[str, tuple[Predictor, str]] = {}  # the ledger that each holds no one against
        self._catching_up = threading.Lock()

    def train_next(
        self, views: pl.DataFrame | None = None, level: Level = "items", progress: Progress = unwatched
    ) -> Trained:
        from recommender_svc.history import as_views

        withheld = 0
        with self._sources.changing(_PART):
            if views is None:
                facts, arrays = self._train_own(level, progress)
            else:
                history, withheld = self._sources.table_history(views)
                if history.is_empty():
                    raise BadInputError("there are no views to learn from")
                facts, arrays = model = models.train(as_views(history), 1, {}, progress)
                write_model(self._model_path(FILE), model)
        sessions = len(arrays["session_starts"]) - 1
        return Trained(len(arrays["items"]), sessions, len(arrays["counts"]), facts["learned_from"], withheld)

    def predict_next(self, sessions: Sequence[Sequence[str]], options: NextOptions) -> list[list[Answer]]:
        check_top(options.top)
        source = options.source or (FILE if self._model_path(FILE).exists() else "items")
        pseudonym = ""
        if options.subscriber:
            pseudonym = self._sources.pseudonyms.of(options.subscriber)
            self._sources.audit.record("next step", pseudonym, source=source)
        elif options.method == "paper":
            raise BadInputError("the paper's method reads one subscriber's matrix: name a subscriber")
        predictor = self._predictor(source)
        if not options.source and not len(predictor.names):
            raise NotFoundError("there is nothing to predict from: run `aislemap next train FILE`, or label some logs")
        return predictor.predict(sessions, options.top, options.method, pseudonym)

    def common_paths(self, level: Level = "categories", length: int = 2, top: int = 20) -> list[CommonPath]:
        import polars as pl

        check_top(top)
        if not 2 <= length <= MAX_PATH_LENGTH:
            raise BadInputError(f"a path has from 2 to {MAX_PATH_LENGTH} steps")
        predictor = self._predictor(level)
        steps = {f"step{at}": pl.col("items").shift(-at) for at in range(length)}
        paths = (
            pl.LazyFrame({name: predictor.arrays[name] for name in ("items", "sessions", "users")})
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
        return [CommonPath(tuple(predictor.names[item] for item in row[:length]), *row[length:]) for row in rows]

    def evaluate_next(self, options: NextOptions, views: pl.DataFrame | None = None) -> list[Score]:
        from recommender_svc.history import as_views

        check_top(options.top)
        if views is not None:
            return models.evaluate(as_views(self._sources.table_history(views)[0]), 1, options.top)
        if options.source == "file":
            return models.evaluate(Views.unpacked(self._predictor(FILE).arrays), 1, options.top)
        return models.evaluate(self._own_views(options.source or "items"), self._sources.crowd, options.top)

    def _views_of(self, pseudonym: str) -> list[Answer]:
        predictor = self._predictors.get(self._model_path(FILE))
        if predictor is None:
            return []
        items = predictor.arrays["items"][predictor.arrays["users"] == predictor.pseudonyms.number_of(pseudonym)]
        return [Answer(predictor.names[item], 0, "a view in the file that was trained on") for item in items.tolist()]

    def _purge_models(self, before: datetime | None) -> int:
        """Models of the events are deleted, and train again from what the purge left."""
        with self._sources.changing(_PART):
            for path in (*map(self._model_path, get_args(Level)), *self._sources.folder(_PART).glob(".*.tmp")):
                path.unlink(missing_ok=True)
            self._cleared.clear()
            return self._forget_in_file(before)

    def _model_path(self, source: str) -> Path:
        return self._sources.folder(_PART) / f"{source}.model"

    def _predictor(self, source: str) -> Predictor:
        predictor = self._predictors.get(self._model_path(source))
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
        with self._sources.changing(_PART):
            predictor = self._predictors.get(self._model_path(source))
            if source == FILE:
                self._forget_in_file(None)
            elif not predictor or self._is_behind(source, predictor) or not self._may_answer(source, predictor):
                self._train_own(cast(Level, source), unwatched)
            predictor = self._predictors.get(self._model_path(source))
        if predictor is None:
            raise NotFoundError("no file has been trained on: run `aislemap next train FILE`")
        return predictor

    def _is_behind(self, source: str, predictor: Predictor) -> bool:
        sources, facts = self._sources, predictor.facts
        return source != FILE and (
            sources.events.changed_since(facts["commit"])
            or (time.time() > facts["rests_until"] and facts["profiles"] != sources.profiles.revision())
        )

    def _may_answer(self, source: str, predictor: Predictor) -> bool:
        """Not if it holds a suppressed subscriber, or was trained under other sensitive rules."""
        sources = self._sources
        if source != FILE and predictor.facts["rules"] != sources.sensitivity.fingerprint:
            return False
        version = sources.consent_version()
        if version != str(None) and self._cleared.get(source) != (predictor, version):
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
        path = self._model_path(FILE)
        if (predictor := self._predictors.get(path)) is None:
            return 0
        gone = np.isin(predictor.arrays["users"], self._suppressed_users(predictor))
        if before:
            gone |= predictor.arrays["stored_at"] < before.timestamp()
        if gone.all():
            path.unlink()
        elif gone.any():
            write_model(path, models.train(Views.unpacked(predictor.arrays).only(~gone), 1, {}))
        return int(gone.sum())

    def _own_views(self, level: Level) -> Views:
        from recommender_svc.history import as_views

        return as_views(self._sources.history(level))

    def _train_own(self, level: Level, progress: Progress) -> Model:
        sources, started = self._sources, time.time()
        stamps = {
            "commit": sources.last_commit(),
            "profiles": sources.profiles.revision(),
            "rules": sources.sensitivity.fingerprint,
        }
        model = models.train(self._own_views(level), sources.crowd, stamps, progress)
        model.facts["rests_until"] = started + _REST * (time.time() - started)
        write_model(self._model_path(level), model)
        return model
