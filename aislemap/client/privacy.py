"""The client of the privacy service."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec

from aislemap.ports.privacy import Consents, Purged, Receipt
from aislemap.privacy.audit import AuditEntry
from aislemap.progress import Progress, unwatched
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.messages import batches, from_message, from_messages, to_message
from aislemap.settings import Settings
from aislemap.v1 import privacy_pb2 as privacy
from aislemap.v1.privacy_pb2_grpc import PrivacyServiceStub

_BULK_SECONDS = 3600


class PrivacyClient(ServiceClient[PrivacyServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "profile", PrivacyServiceStub)

    def grant(self, subscribers: Sequence[str], renew: bool = False) -> Consents:
        lists = batches(subscribers, len)
        requests = (to_message({"subscribers": batch, "renew": renew}, privacy.GrantConsentRequest) for batch in lists)
        return from_message(self._stub.GrantConsent(requests, timeout=_BULK_SECONDS).consents, Consents)

    def withdraw(self, subscribers: Sequence[str]) -> Consents:
        lists = batches(subscribers, len)
        requests = (to_message({"subscribers": batch}, privacy.WithdrawConsentRequest) for batch in lists)
        return from_message(self._stub.WithdrawConsent(requests, timeout=_BULK_SECONDS).consents, Consents)

    def export_subscriber(self, subscriber: str) -> dict[str, Any]:
        responses = self._stub.ExportSubscriber(to_message({"subscriber": subscriber}, privacy.ExportSubscriberRequest))
        return msgspec.json.decode(b"".join(response.data for response in responses), type=dict[str, Any])

    def erase(self, subscriber: str) -> Receipt:
        request = to_message({"subscriber": subscriber}, privacy.EraseSubscriberRequest)
        return from_message(self._stub.EraseSubscriber(request).receipt, Receipt)

    def receipt(self, receipt: str) -> Receipt:
        request = to_message({"receipt": receipt}, privacy.GetReceiptRequest)
        return from_message(self._stub.GetReceipt(request).receipt, Receipt)

    def purge(self, progress: Progress = unwatched) -> Purged:
        purged = self._run_job(self._stub.PurgeData, privacy.PurgeDataRequest(), privacy.PurgedData, progress)
        return from_message(purged, Purged)

    def audit(self, since: datetime | None = None, subscriber: str = "") -> Iterator[AuditEntry]:
        request = to_message({"since": since, "subscriber": subscriber}, privacy.ListAuditEntriesRequest)
        responses = self._stub.ListAuditEntries(request, timeout=_BULK_SECONDS)
        return (entry for response in responses for entry in from_messages(response.entries, AuditEntry))
