"""The clients of the profile service: interests and audiences."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import polars as pl

from aislemap.formats.arguments import Table, many, text_column
from aislemap.ports.exports import Export, ExportFormat, ExportOptions, ExportSummary, id_frame
from aislemap.ports.profile import (
    ACTION_SCHEMA,
    CATEGORY,
    INTEREST_SCHEMA,
    PREDICTIONS,
    TREND_DAYS,
    TREND_PERIODS,
    TREND_SCHEMA,
    Audience,
    Collected,
    Feedback,
    Folded,
    LiveAction,
    Membership,
    Overview,
    Prediction,
    Profile,
    Rule,
    Size,
    UnknownCategory,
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

    def profiles(self, subscribers: Sequence[str] | pl.Series) -> list[Profile | None]:
        request = to_message(
            {"subscribers": text_column(subscribers, "subscribers").fill_null("").to_list()}, pb.BatchGetProfilesRequest
        )
        responses = self._stub.BatchGetProfiles(request)
        return [from_message(one.profile, Profile) if one.HasField("profile") else None for one in responses]

    def predict(self, subscriber: str, top: int = PREDICTIONS) -> list[Prediction]:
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
            to_message({"subscriber": subscriber, "changes": many(changes, "changes")}, pb.AdjustInterestsRequest)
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

    def unknown_categories(self) -> list[UnknownCategory]:
        response = self._stub.ListUnknownCategories(pb.ListUnknownCategoriesRequest())
        return from_messages(response.categories, UnknownCategory)

    def overview(self) -> Overview:
        return from_message(self._stub.GetOverview(pb.GetOverviewRequest()).overview, Overview)

    def trends(self, days: int = TREND_DAYS, periods: int = TREND_PERIODS) -> pl.DataFrame:
        request = to_message({"days": days, "periods": periods}, pb.GetTrendsRequest)
        return joined((response.rows for response in self._stub.GetTrends(request)), TREND_SCHEMA)

    def fold(self, rebuild: bool = False, progress: Progress = unwatched, engine: str = "local") -> Folded:
        request = pb.FoldProfilesRequest(rebuild=rebuild, engine=engine)
        return from_message(self._run_job(self._stub.FoldProfiles, request, pb.FoldedProfiles, progress), Folded)

    def collector_secret(self) -> str:
        return self._stub.GetCollectorSecret(pb.GetCollectorSecretRequest()).secret

    def audit_console(self, action: str, analyst: str, details: Mapping[str, str]) -> None:
        fields = {"action": action, "analyst": analyst, "details": dict(details)}
        self._stub.AuditConsoleAction(to_message(fields, pb.AuditConsoleActionRequest))


class AudienceClient(ServiceClient[AudienceServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "profile", AudienceServiceStub)

    def save(self, name: str, rule: Rule, replaces: int | None = None) -> Audience:
        request = to_message({"name": name, "rule": rule, "replaces": replaces}, audience.SaveAudienceRequest)
        return from_message(self._stub.SaveAudience(request).audience, Audience)

    def save_members(self, name: str, pseudonyms: Sequence[str] | pl.Series) -> Audience:
        rows = chunks(text_column(pseudonyms, "members").to_frame("subscriber"))
        requests = (to_message({"name": name, "rows": chunk}, audience.SaveAudienceMembersRequest) for chunk in rows)
        return from_message(self._stub.SaveAudienceMembers(requests).audience, Audience)

    def audiences(self) -> list[Audience]:
        responses = self._stub.ListAudiences(audience.ListAudiencesRequest())
        return from_messages((response.audience for response in responses), Audience)

    def rename(self, name: str, new_name: str) -> Audience:
        request = to_message({"name": name, "new_name": new_name}, audience.RenameAudienceRequest)
        return from_message(self._stub.RenameAudience(request).audience, Audience)

    def delete(self, name: str, replaces: int | None = None) -> None:
        self._stub.DeleteAudience(to_message({"name": name, "replaces": replaces}, audience.DeleteAudienceRequest))

    def nameable(self, categories: Sequence[str]) -> list[str]:
        fields = {"categories": text_column(categories, "categories").drop_nulls().to_list()}
        return list(
            self._stub.FilterRuleCategories(to_message(fields, audience.FilterRuleCategoriesRequest)).categories
        )

    def size(self, rule: Rule) -> Size:
        return from_message(
            self._stub.SizeAudience(to_message({"rule": rule}, audience.SizeAudienceRequest)).size, Size
        )

    def check(self, name: str, subscriber: str, recipient: str = "") -> Membership:
        fields = {"name": name, "subscriber": subscriber, "recipient": recipient}
        response = self._stub.CheckMembership(to_message(fields, audience.CheckMembershipRequest))
        return from_message(response.membership, Membership)

    def memberships(self, subscriber: str) -> list[str]:
        request = to_message({"subscriber": subscriber}, audience.ListMembershipsRequest)
        return list(self._stub.ListMemberships(request).audiences)

    def export(
        self,
        name: str,
        recipient: str,
        file_format: ExportFormat = "csv",
        ids: "Table | None" = None,
        options: ExportOptions = ExportOptions(),  # noqa: B008 - frozen
    ) -> Export:
        fields = {"name": name, "recipient": recipient, "file_format": file_format, "options": options}
        tables = [b""] if ids is None else chunks(id_frame(ids))
        requests = (to_message(fields, audience.DeliverAudienceRequest, ids=table) for table in tables)
        responses = self._stub.DeliverAudience(requests, timeout=_BULK_SECONDS)
        first = next(responses)
        file = (response.data for response in responses)
        return Export(from_message(first.summary, ExportSummary), first.delivery, file, self.confirm_delivery)

    def confirm_delivery(self, delivery: str) -> None:
        self._stub.ConfirmDelivery(to_message({"delivery": delivery}, audience.ConfirmDeliveryRequest))
