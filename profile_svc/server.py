"""Profiles and audiences over gRPC."""

from collections.abc import Iterator
from itertools import chain

import msgspec
import polars as pl

from aislemap.ports.exports import ExportFormat, ExportOptions
from aislemap.ports.profile import CATEGORY, PREDICTIONS, Audiences, Collected, Feedback, LiveAction, Profiles, Rule
from aislemap.progress import Progress
from aislemap.rpc import access
from aislemap.rpc.calls import Context, check_batch
from aislemap.rpc.frames import chunks, joined
from aislemap.rpc.jobs import Jobs
from aislemap.rpc.messages import batches, from_message, from_messages, to_message
from aislemap.v1 import audience_pb2 as audience
from aislemap.v1 import profile_pb2 as pb
from aislemap.v1.audience_pb2_grpc import AudienceServiceServicer
from aislemap.v1.common_pb2 import ROLE_ADMIN
from aislemap.v1.profile_pb2_grpc import ProfileServiceServicer
from profile_svc.fold import LOCAL


class ProfileServer(ProfileServiceServicer):
    def __init__(self, profiles: Profiles, jobs: Jobs) -> None:
        self._profiles = profiles
        self._jobs = jobs

    def GetProfile(self, request: pb.GetProfileRequest, context: Context) -> pb.GetProfileResponse:
        return to_message({"profile": self._profiles.profile(request.subscriber)}, pb.GetProfileResponse)

    def BatchGetProfiles(
        self, request: pb.BatchGetProfilesRequest, context: Context
    ) -> Iterator[pb.BatchGetProfilesResponse]:
        profiles = self._profiles.profiles(list(request.subscribers))
        return (to_message({"profile": profile}, pb.BatchGetProfilesResponse) for profile in profiles)

    def PredictInterests(self, request: pb.PredictInterestsRequest, context: Context) -> pb.PredictInterestsResponse:
        predictions = self._profiles.predict(
            request.subscriber, request.top if request.HasField("top") else PREDICTIONS
        )
        return to_message({"predictions": predictions}, pb.PredictInterestsResponse)

    def ListInterests(self, request: pb.ListInterestsRequest, context: Context) -> Iterator[pb.ListInterestsResponse]:
        for batch in self._profiles.interests():
            yield from (pb.ListInterestsResponse(rows=chunk) for chunk in chunks(batch))
            yield pb.ListInterestsResponse(ends_batch=True)

    def DeclareInterest(self, request: pb.DeclareInterestRequest, context: Context) -> pb.DeclareInterestResponse:
        weight = request.weight if request.HasField("weight") else None
        attribute = request.attribute if request.HasField("attribute") else CATEGORY
        self._profiles.declare(request.subscriber, request.value, weight, attribute)
        return pb.DeclareInterestResponse()

    def AdjustInterests(self, request: pb.AdjustInterestsRequest, context: Context) -> pb.AdjustInterestsResponse:
        self._profiles.feedback(request.subscriber, from_messages(request.changes, Feedback))
        return pb.AdjustInterestsResponse()

    def GetProfileRevision(
        self, request: pb.GetProfileRevisionRequest, context: Context
    ) -> pb.GetProfileRevisionResponse:
        return pb.GetProfileRevisionResponse(revision=self._profiles.revision())

    def CollectActions(
        self, requests: Iterator[pb.CollectActionsRequest], context: Context
    ) -> pb.CollectActionsResponse:
        outcomes = (self._profiles.collect(from_messages(request.actions, LiveAction)) for request in requests)
        return to_message({"collected": sum(outcomes, Collected())}, pb.CollectActionsResponse)

    def ListActions(self, request: pb.ListActionsRequest, context: Context) -> Iterator[pb.ListActionsResponse]:
        actions = self._profiles.actions(request.subscriber)
        return (pb.ListActionsResponse(rows=chunk) for batch in actions for chunk in chunks(batch))

    def GetTrends(self, request: pb.GetTrendsRequest, context: Context) -> Iterator[pb.GetTrendsResponse]:
        return (pb.GetTrendsResponse(rows=chunk) for chunk in chunks(self._trends(request)))

    def ListTrends(self, request: pb.ListTrendsRequest, context: Context) -> Iterator[pb.ListTrendsResponse]:
        rows = batches(self._trends(request).iter_rows(named=True), lambda row: len(repr(row).encode()))
        return (to_message({"trends": batch}, pb.ListTrendsResponse) for batch in rows)

    def GetOverview(self, request: pb.GetOverviewRequest, context: Context) -> pb.GetOverviewResponse:
        return to_message({"overview": self._profiles.overview()}, pb.GetOverviewResponse)

    def ListUnknownCategories(
        self, request: pb.ListUnknownCategoriesRequest, context: Context
    ) -> pb.ListUnknownCategoriesResponse:
        return to_message({"categories": self._profiles.unknown_categories()}, pb.ListUnknownCategoriesResponse)

    def GetCollectorSecret(
        self, request: pb.GetCollectorSecretRequest, context: Context
    ) -> pb.GetCollectorSecretResponse:
        return pb.GetCollectorSecretResponse(secret=self._profiles.collector_secret())

    def AuditConsoleAction(
        self, request: pb.AuditConsoleActionRequest, context: Context
    ) -> pb.AuditConsoleActionResponse:
        self._profiles.audit_console(request.action, request.analyst, dict(request.details))
        return pb.AuditConsoleActionResponse()

    def FoldProfiles(self, request: pb.FoldProfilesRequest, context: Context) -> pb.FoldProfilesResponse:
        def fold(progress: Progress) -> pb.FoldedProfiles:
            return to_message(
                self._profiles.fold(request.rebuild, progress, request.engine or LOCAL), pb.FoldedProfiles
            )

        return pb.FoldProfilesResponse(job=self._jobs.start(request.request_id, fold))

    def _trends(self, request: pb.GetTrendsRequest | pb.ListTrendsRequest) -> pl.DataFrame:
        return self._profiles.trends(**{field.name: value for field, value in request.ListFields()})


class _Export(msgspec.Struct):
    name: str
    recipient: str
    file_format: ExportFormat = "csv"
    options: ExportOptions = ExportOptions()


class AudienceServer(AudienceServiceServicer):
    def __init__(self, audiences: Audiences) -> None:
        self._audiences = audiences

    def SaveAudience(self, request: audience.SaveAudienceRequest, context: Context) -> audience.SaveAudienceResponse:
        saved = self._audiences.save(request.name, from_message(request.rule, Rule), _replaces(request))
        return to_message({"audience": saved}, audience.SaveAudienceResponse)

    def SaveAudienceMembers(
        self, requests: Iterator[audience.SaveAudienceMembersRequest], context: Context
    ) -> audience.SaveAudienceMembersResponse:
        first = next(requests, audience.SaveAudienceMembersRequest())
        rows = (request.rows for request in chain([first], requests) if request.rows)
        members = joined(rows, pl.Schema({"subscriber": pl.String()})).to_series()
        saved = self._audiences.save_members(first.name, members)
        return to_message({"audience": saved}, audience.SaveAudienceMembersResponse)

    def ListAudiences(
        self, request: audience.ListAudiencesRequest, context: Context
    ) -> Iterator[audience.ListAudiencesResponse]:
        return (
            to_message({"audience": saved}, audience.ListAudiencesResponse) for saved in self._audiences.audiences()
        )

    def DeleteAudience(
        self, request: audience.DeleteAudienceRequest, context: Context
    ) -> audience.DeleteAudienceResponse:
        self._audiences.delete(request.name, _replaces(request))
        return audience.DeleteAudienceResponse()

    def RenameAudience(
        self, request: audience.RenameAudienceRequest, context: Context
    ) -> audience.RenameAudienceResponse:
        renamed = self._audiences.rename(request.name, request.new_name)
        return to_message({"audience": renamed}, audience.RenameAudienceResponse)

    def FilterRuleCategories(
        self, request: audience.FilterRuleCategoriesRequest, context: Context
    ) -> audience.FilterRuleCategoriesResponse:
        check_batch(len(request.categories))
        return audience.FilterRuleCategoriesResponse(categories=self._audiences.nameable(list(request.categories)))

    def ListMemberships(
        self, request: audience.ListMembershipsRequest, context: Context
    ) -> audience.ListMembershipsResponse:
        return audience.ListMembershipsResponse(audiences=self._audiences.memberships(request.subscriber))

    def SizeAudience(self, request: audience.SizeAudienceRequest, context: Context) -> audience.SizeAudienceResponse:
        size = self._audiences.size(from_message(request.rule, Rule))
        return to_message({"size": size}, audience.SizeAudienceResponse)

    def CheckMembership(
        self, request: audience.CheckMembershipRequest, context: Context
    ) -> audience.CheckMembershipResponse:
        if request.recipient:
            access.require(ROLE_ADMIN)
        membership = self._audiences.check(request.name, request.subscriber, request.recipient)
        return to_message({"membership": membership}, audience.CheckMembershipResponse)

    def ExportAudience(
        self, request: audience.ExportAudienceRequest, context: Context
    ) -> Iterator[audience.ExportAudienceResponse]:
        asked = from_message(request, _Export)
        export = self._audiences.export(asked.name, asked.recipient, asked.file_format)
        yield to_message({"summary": export.summary}, audience.ExportAudienceResponse)
        yield from (audience.ExportAudienceResponse(data=chunk) for chunk in export)

    def DeliverAudience(
        self, requests: Iterator[audience.DeliverAudienceRequest], context: Context
    ) -> Iterator[audience.DeliverAudienceResponse]:
        first = next(requests, audience.DeliverAudienceRequest())
        asked = from_message(first, _Export)
        ids = joined(request.ids for request in chain([first], requests) if request.ids)
        export = self._audiences.export(
            asked.name, asked.recipient, asked.file_format, ids if ids.width else None, asked.options
        )
        yield to_message({"summary": export.summary, "delivery": export.delivery}, audience.DeliverAudienceResponse)
        yield from (audience.DeliverAudienceResponse(data=chunk) for chunk in export.chunks)

    def ConfirmDelivery(
        self, request: audience.ConfirmDeliveryRequest, context: Context
    ) -> audience.ConfirmDeliveryResponse:
        self._audiences.confirm_delivery(request.delivery)
        return audience.ConfirmDeliveryResponse()


def _replaces(request: audience.SaveAudienceRequest | audience.DeleteAudienceRequest) -> int | None:
    return request.replaces if request.HasField("replaces") else None
