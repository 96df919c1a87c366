"""The next-step model: training it, asking it, and scoring it."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, get_args

import numpy as np

from aislemap.errors import BadInputError
from aislemap.ports.recommender import Answer, NextMethod, Score
from aislemap.progress import Progress, unwatched
from recommender_svc.measures import TRAINING_SHARE, rank_scores
from recommender_svc.model_files import Model, Texts
from recommender_svc.nextstep import blend
from recommender_svc.nextstep.evidence import FEATURES, KINDS, Candidates, Evidence
from recommender_svc.nextstep.transitions import count_transitions
from recommender_svc.nextstep.views import CONTEXT, Cases, Views, cases_before, held_out_steps
from recommender_svc.ragged import Array, best_of_rows, distinct, run_ranks, sorted_set

PAPER_CUT = 0.1
_KEY = re.compile(r"[a-z0-9][a-z0-9._-]*:[!-~]+")
_CASES_AT_ONCE = 192  # few enough for their candidates to stay in the processor's cache
_LEARNED_STEPS, _SCORED_STEPS = 15_000, 20_000
_WHYS = [kind.why for kind in KINDS.values()]
_SINGLE_KINDS = {"markov": "follows", "knn": "sessions", "popular": "popular"}


class Ranked(NamedTuple):
    """By case, and then best first."""

    cases: Array
    items: Array
    scores: Array
    kinds: Array  # the strongest evidence, by its place in KINDS
    shares: Array  # its value


def train(views: Views, crowd: int, facts: dict[str, Any], progress: Progress = unwatched) -> Model:
    """Fits the blend on the latest sessions, as the earlier ones would have predicted them; then counts them all."""
    fitted, steps = blend.Blend.prior(), 0
    if len(views.items) > blend.MIN_STEPS:
        earlier, later = views.split(TRAINING_SHARE, 4 * _LEARNED_STEPS)
        evidence = Evidence({**count_transitions(earlier, crowd), **_columns(earlier)}, crowd)
        cases, truth = held_out_steps(later, _LEARNED_STEPS)
        cases.users[::2] = -1  # it must serve as well when nobody says whose session it is

        def examples() -> Iterator[tuple[Candidates, Array]]:
            for rows in _blocks(cases):
                progress(rows.start, len(truth))
                yield evidence.gather(cases.rows(rows), 10), truth[rows]

        fitted, steps = blend.fit(examples())
    if not steps and not _has_repeats(views):
        fitted.linear[FEATURES["again"]] = 0
    arrays = {**views.packed(), **count_transitions(views, crowd), **fitted.packed()}
    return Model({**facts, "crowd": crowd, "learned_from": steps}, arrays)


def _has_repeats(views: Views) -> bool:
    return len(sorted_set(views.sessions.astype(np.int64) << 32 | views.items)) < len(views.items)


def _columns(views: Views) -> dict[str, Array]:
    return {"items": views.items, "sessions": views.sessions}


def _blocks(cases: Cases) -> Iterator[slice]:
    return (slice(start, start + _CASES_AT_ONCE) for start in range(0, len(cases.users), _CASES_AT_ONCE))


class Predictor:
    def __init__(self, model: Model) -> None:
        self.facts, self.arrays = model
        self.names, self.titles = Texts(model.arrays, "names"), Texts(model.arrays, "titles")
        self.pseudonyms = Texts(model.arrays, "pseudonyms")
        self._evidence = Evidence(model.arrays, model.facts["crowd"])
        self._blend = blend.Blend.unpacked(model.arrays)
        self.number_of = lru_cache(maxsize=1 << 17)(self.names.number_of)
        self._name_of = lru_cache(maxsize=1 << 17)(lambda item: (self.names[item], self.titles[item]))

    @cached_property
    def has_keys(self) -> bool:
        """Whether any item is written store:item_id."""
        return b":" in self.arrays["names.bytes"].tobytes() and any(map(_KEY.fullmatch, self.names.all()))

    def predict(
        self,
        sessions: Sequence[Sequence[str]],
        top: int,
        method: NextMethod,
        pseudonym: str = "",
        allowed: Array | None = None,
        exclude: Sequence[str] = (),
    ) -> list[list[Answer]]:
        """A known subscriber's empty session stands for their latest one. `allowed` marks the items that may answer."""
        user = self.pseudonyms.number_of(pseudonym) if pseudonym else -1
        recent = [session[-CONTEXT:] or self._latest_session(user) for session in sessions]
        size, strangers = len(self.names), dict[str, int]()
        numbers = [
            number if (number := self.number_of(name)) >= 0 else strangers.setdefault(name, size + len(strangers))
            for session in recent
            for name in session
        ]
        lengths = np.array([len(session) for session in recent], np.int64)
        cases = cases_before(np.array(numbers, np.int64), lengths.cumsum(), lengths, np.full(len(recent), user))
        unknown, answers = list(strangers), [list[Answer]() for _ in recent]
        if allowed is not None or exclude:
            known = np.ones(size, bool) if allowed is None else allowed
            allowed = np.append(known, np.array([allowed is None and name not in exclude for name in unknown], bool))
        for ranked in self.rank(cases, top, method, allowed):
            for case, item, score, kind, share in zip(*(column.tolist() for column in ranked), strict=True):
                name, title = self._name_of(item) if item < size else (unknown[item - size], "")
                why = _WHYS[kind].format(share=share, last=recent[case][-1] if recent[case] else "")
                answers[case].append(Answer(name, score, why, title))
        return answers

    def _latest_session(self, user: int) -> list[str]:
        if user < 0:
            return []
        session = self.arrays["last_sessions"][user]
        start, end = self.arrays["session_starts"][session : session + 2]
        return [self.names[item] for item in self.arrays["items"][max(start, end - CONTEXT) : end]]

    def rank(self, cases: Cases, top: int, method: NextMethod, allowed: Array | None = None) -> Iterator[Ranked]:
        for rows in _blocks(cases):
            block = cases.rows(rows)
            if method == "paper":
                ranked = self._published(block, top, allowed)
            else:
                ranked = self._weighed(block, top, method, allowed)
            yield ranked._replace(cases=ranked.cases + rows.start)

    def _weighed(self, block: Cases, top: int, method: NextMethod, allowed: Array | None) -> Ranked:
        cases, items, features = self._evidence.gather(block, top, allowed)
        if allowed is not None:
            kept = allowed[items]
            cases, items, features = cases[kept], items[kept], features[:, kept]
        if method == "blend":
            given = blend.inputs(features)
            scores = blend.softmax(self._blend.forward(given)[0], cases)
            best = best_of_rows(cases, scores, top)
            kinds = (blend.PRIOR[:, None] * given[:, best]).argmax(axis=0)
        else:
            kind, popular = FEATURES[_SINGLE_KINDS[method]], FEATURES["popular"]
            scores = features[kind] + 1e-6 * features[popular]  # popular items fill a short list
            best = best_of_rows(cases, scores, top)
            best = best[scores[best] > 0]
            kinds = np.where(features[kind, best] > 0, kind, popular)
        return Ranked(cases[best], items[best], scores[best], kinds, features[kinds, best])

    def _published(self, block: Cases, top: int, allowed: Array | None) -> Ranked:
        """The steps above the cut in the subscriber's own matrix, and then those in similar subscribers'."""
        found = self._evidence.published(block)
        cases, items, shares = map(np.concatenate, zip(*found.values(), strict=True))
        kinds = np.repeat([FEATURES[name] for name in found], [len(values) for _, _, values in found.values()])
        order = np.flatnonzero(shares > PAPER_CUT * (1 + 1e-6))
        order = order if allowed is None else order[allowed[items[order]]]
        order = order[best_of_rows(cases[order], shares[order] + (kinds[order] == FEATURES["own"]))]
        keys, places = distinct(cases[order] << 32 | items[order])
        firsts = np.full(len(keys), len(order))
        np.minimum.at(firsts, places, np.arange(len(order)))
        order = order[np.sort(firsts)]
        best = order[run_ranks(cases[order]) < top]
        return Ranked(cases[best], items[best], shares[best], kinds[best], shares[best])


def evaluate(views: Views, crowd: int, top: int) -> list[Score]:
    too_few = BadInputError("too few views to score: the last fifth needs a session with two or more")
    if len(views.items) < 2:
        raise too_few
    earlier, later = views.split(TRAINING_SHARE, len(views.items))
    cases, truth = held_out_steps(later, _SCORED_STEPS)
    if not len(truth):
        raise too_few
    predictor, scores = Predictor(train(earlier, crowd, {})), []
    for method in get_args(NextMethod):
        ranks = np.zeros(len(truth), np.int64)
        for ranked in predictor.rank(cases, top, method):
            right = ranked.items == truth[ranked.cases]
            ranks[ranked.cases[right]] = run_ranks(ranked.cases)[right] + 1
        scores += rank_scores(method, ranks, top)
    return scores
