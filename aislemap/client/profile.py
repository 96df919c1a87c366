"""The clients of the profile service: interests and audiences."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import polars as pl

from aislemap.ports.profile import (
    ACTION_SCHEMA,
    CATEGORY,
    INTEREST_SCHEMA,
    TREND_SCHEMA,
    Audience,
    Collected,
    ExportFormat,
    Feedback,
    Folded,
    LiveAction,
    Membership,
    Prediction,
    Profile,
    Rule,
    Size,
)
from aislemap.progress import Progress, unwatched
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.frames import chunks, from_arrow, joined
from aislemap.rpc.messages import batches, from_message, from_messages, to_message
from aislemap.settings import Settings
from aislemap.v1 import audience_pb2 as audience
from aislemap.v1 import profile_pb2 as pb
from aislemap.v1.audience_pb2_grpc import AudienceServiceStub
from aislemap.v1.profile_pb2_grpc import ProfileServiceStub

_BULK_SECONDS = 3600


class ProfileClient(ServiceClient[ProfileServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "profile", ProfileServiceStub)

    def profile(self, subscriber: str) -> Profile:
        request = to_message({"subscriber": subscriber}, pb.GetProfileRequest)
        return from_message(self._stub.GetProfile(request).profile, Profile)

    def predict(self, subscriber: str, top: int = 10) -> list[Prediction]:
        request = to_message({"subscriber": subscriber, "top": top}, pb.PredictInterestsRequest)
        return from_messages(self._stub.PredictInterests(request).predictions, Prediction)

    def interests(self) -> Iterator[pl.DataFrame]:
        batch = []
        for response in self._stub.ListInterests(pb.ListInterestsRequest(), timeout=_BULK_SECONDS):
            if response.rows:
                batch.append(response.rows)
            if response.ends_batch:
                yield joined(batch, INTEREST_SCHEMA)
                batch = []

    def declare(self, subscriber: str, value: str, weight: float | None, attribute: str = CATEGORY) -> None:
        fields = {"subscriber": subscriber, "value": value, "weight": weight, "attribute": attribute}
        self._stub.DeclareInterest(to_message(fields, pb.DeclareInterestRequest))

    def feedback(self, subscriber: str, changes: Sequence[Feedback]) -> None:
        self._stub.AdjustInterests(
            to_message({"subscriber": subscriber, "changes": changes}, pb.AdjustInterestsRequest)
        )

    def revision(self) -> str:
        return self._stub.GetProfileRevision(pb.GetProfileRevisionRequest()).revision

    def collect(self, actions: Iterable[LiveAction]) -> Collected:
        lists = batches(actions, lambda action: len(repr(action)))
        requests = (to_message({"actions": batch}, pb.CollectActionsRequest) for batch in lists)
        return from_message(self._stub.CollectActions(requests, timeout=_BULK_SECONDS).collected, Collected)

    def actions(self, subscriber: str = "") -> Iterator[pl.DataFrame]:
        request = to_message({"subscriber": subscriber}, pb.ListActionsRequest)
        return (from_arrow(one.rows, ACTION_SCHEMA) for one in self._stub.ListActions(request, timeout=_BULK_SECONDS))

    def trends(self, days: int = 7, periods: int = 2) -> pl.DataFrame:
        request = to_message({"days": days, "periods": periods}, pb.GetTrendsRequest)
        return joined((response.rows for response in self._stub.GetTrends(request)), TREND_SCHEMA)

    def fold(self, rebuild: bool = False, progress: Progress = unwatched, engine: str = "local") -> Folded:
        request = pb.FoldProfilesRequest(rebuild=rebuild, engine=engine)
        return from_message(self._run_job(self._stub.FoldProfiles, request, pb.FoldedProfiles, progress), Folded)


class AudienceClient(ServiceClient[AudienceServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "profile", AudienceServiceStub)

    def save(self, name: str, rule: Rule) -> Audience:
        request = to_message({"name": name, "rule": rule}, audience.SaveAudienceRequest)
        return from_message(self._stub.SaveAudience(request).audience, Audience)

    def save_members(self, name: str, pseudonyms: pl.Series) -> Audience:
        rows = chunks(pseudonyms.cast(pl.String).to_frame("subscriber"))
        requests = (to_message({"name": name, "rows": chunk}, audience.SaveAudienceMembersRequest) for chunk in rows)
        return from_message(self._stub.SaveAudienceMembers(requests).audience, Audience)

    def audiences(self) -> list[Audience]:
        responses = self._stub.ListAudiences(audience.ListAudiencesRequest())
        return from_messages((response.audience for response in responses), Audience)

    def delete(self, name: str) -> None:
        self._stub.DeleteAudience(to_message({"name": name}, audience.DeleteAudienceRequest))

    def size(self, rule: Rule) -> Size:
        return from_message(
            self._stub.SizeAudience(to_message({"rule": rule}, audience.SizeAudienceRequest)).size, Size
        )

    def check(self, name: str, subscriber: str, recipient: str = "") -> Membership:
        fields = {"name": name, "subscriber": subscriber, "recipient": recipient}
        response = self._stub.CheckMembership(to_message(fields, audience.CheckMembershipRequest))
        return from_message(response.membership, Membership)

    def export(self, name: str, recipient: str, file_format: ExportFormat = "csv") -> Iterator[bytes]:
        fields = {"name": name, "recipient": recipient, "file_format": file_format}
        responses = self._stub.ExportAudience(to_message(fields, audience.ExportAudienceRequest), timeout=_BULK_SECONDS)
        file = (response.data for response in responses)
        # Waiting for the first bytes raises a refusal here, as the embedded service does.
        return chain([next(file)], file)
