"""Privacy over gRPC."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TypeVar

import msgspec

from aislemap.errors import LimitError
from aislemap.ports.privacy import Grant, Privacy
from aislemap.rpc import access
from aislemap.rpc.calls import Context
from aislemap.rpc.frames import CHUNK_BYTES
from aislemap.rpc.jobs import Jobs
from aislemap.rpc.messages import batches, from_message, to_message
from aislemap.v1 import privacy_pb2 as privacy
from aislemap.v1.common_pb2 import ROLE_ADMIN
from aislemap.v1.privacy_pb2_grpc import PrivacyServiceServicer

T = TypeVar("T")
MAX_CONSENTS = 50_000_000
_RECEIPT_BYTES = 64


class PrivacyServer(PrivacyServiceServicer):
    def __init__(self, rights: Privacy, jobs: Jobs) -> None:
        self._privacy = rights
        self._jobs = jobs

    def GrantConsent(
        self, requests: Iterator[privacy.GrantConsentRequest], context: Context
    ) -> privacy.GrantConsentResponse:
        subscribers: list[Grant] = []
        renew = False
        for request in requests:
            said = from_message(request, _Grants)
            _extend(subscribers, (Grant(one, said.since, said.until) for one in said.subscribers))
            _extend(
                subscribers,
                (Grant(one.subscriber, one.since or said.since, one.until or said.until) for one in said.grants),
            )
            renew |= request.renew
        if renew:
            access.require(ROLE_ADMIN)
        return to_message({"consents": self._privacy.grant(subscribers, renew)}, privacy.GrantConsentResponse)

    def WithdrawConsent(
        self, requests: Iterator[privacy.WithdrawConsentRequest], context: Context
    ) -> privacy.WithdrawConsentResponse:
        subscribers: list[str] = []
        count_data = True
        for request in requests:
            _extend(subscribers, request.subscribers)
            count_data &= not request.skip_count
        return to_message(
            {"consents": self._privacy.withdraw(subscribers, count_data)}, privacy.WithdrawConsentResponse
        )

    def ExportSubscriber(
        self, request: privacy.ExportSubscriberRequest, context: Context
    ) -> Iterator[privacy.ExportSubscriberResponse]:
        document = msgspec.json.encode(self._privacy.export_subscriber(request.subscriber))
        for start in range(0, len(document), CHUNK_BYTES):
            yield privacy.ExportSubscriberResponse(data=document[start : start + CHUNK_BYTES])

    def EraseSubscriber(
        self, request: privacy.EraseSubscriberRequest, context: Context
    ) -> privacy.EraseSubscriberResponse:
        return to_message({"receipt": self._privacy.erase(request.subscriber)}, privacy.EraseSubscriberResponse)

    def EraseSubscribers(
        self, requests: Iterator[privacy.EraseSubscribersRequest], context: Context
    ) -> Iterator[privacy.EraseSubscribersResponse]:
        subscribers: list[str] = []
        for request in requests:
            _extend(subscribers, request.subscribers)
        erased = self._privacy.erase_many(subscribers)
        for receipts in batches(erased.receipts, lambda receipt: _RECEIPT_BYTES):
            yield to_message({"receipts": receipts, "with_data": erased.with_data}, privacy.EraseSubscribersResponse)

    def GetReceipt(self, request: privacy.GetReceiptRequest, context: Context) -> privacy.GetReceiptResponse:
        return to_message({"receipt": self._privacy.receipt(request.receipt)}, privacy.GetReceiptResponse)

    def PurgeData(self, request: privacy.PurgeDataRequest, context: Context) -> privacy.PurgeDataResponse:
        job = self._jobs.start(
            request.request_id, lambda progress: to_message(self._privacy.purge(progress), privacy.PurgedData)
        )
        return privacy.PurgeDataResponse(job=job)

    def ListAuditEntries(
        self, request: privacy.ListAuditEntriesRequest, context: Context
    ) -> Iterator[privacy.ListAuditEntriesResponse]:
        query = from_message(request, _AuditQuery)
        entries = batches(
            self._privacy.audit(query.since, query.subscriber), lambda entry: len(msgspec.json.encode(entry))
        )
        return (to_message({"entries": batch}, privacy.ListAuditEntriesResponse) for batch in entries)


class _Grants(msgspec.Struct):
    subscribers: list[str] = []
    grants: list[Grant] = []
    since: datetime | None = None
    until: datetime | None = None


class _AuditQuery(msgspec.Struct):
    since: datetime | None = None
    subscriber: str = ""


def _extend(subscribers: list[T], more: Iterable[T]) -> None:
    subscribers.extend(more)
    if len(subscribers) > MAX_CONSENTS:
        raise LimitError(f"one call may name {MAX_CONSENTS:,} subscribers: split the list")
