"""The client of the privacy service."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec

from aislemap.formats.arguments import many
from aislemap.ports.privacy import Consents, Erased, Grant, Purged, Receipt, Subscribers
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

    def grant(
        self,
        subscribers: Sequence[str | Grant],
        renew: bool = False,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> Consents:
        everyone, terms = many(subscribers, "subscribers"), {"renew": renew, "since": since, "until": until}
        plain = batches((one for one in everyone if not isinstance(one, Grant)), len)
        dated = batches((one for one in everyone if isinstance(one, Grant)), lambda one: len(one.subscriber) + 32)
        fields: list[dict[str, Any]] = [
            *({"subscribers": batch} for batch in plain),
            *({"grants": batch} for batch in dated),
        ]
        requests = (to_message(terms | own, privacy.GrantConsentRequest) for own in fields)
        return from_message(self._stub.GrantConsent(requests, timeout=_BULK_SECONDS).consents, Consents)

    def withdraw(self, subscribers: Subscribers, count_data: bool = True) -> Consents:
        requests = (
            to_message({"subscribers": batch, "skip_count": not count_data}, privacy.WithdrawConsentRequest)
            for batch in batches(many(subscribers, "subscribers"), len)
        )
        return from_message(self._stub.WithdrawConsent(requests, timeout=_BULK_SECONDS).consents, Consents)

    def export_subscriber(self, subscriber: str) -> dict[str, Any]:
        responses = self._stub.ExportSubscriber(to_message({"subscriber": subscriber}, privacy.ExportSubscriberRequest))
        return msgspec.json.decode(b"".join(response.data for response in responses), type=dict[str, Any])

    def erase(self, subscriber: str) -> Receipt:
        request = to_message({"subscriber": subscriber}, privacy.EraseSubscriberRequest)
        return from_message(self._stub.EraseSubscriber(request, timeout=_BULK_SECONDS).receipt, Receipt)

    def erase_many(self, subscribers: Subscribers) -> Erased:
        lists = batches(many(subscribers, "subscribers"), len)
        requests = (to_message({"subscribers": batch}, privacy.EraseSubscribersRequest) for batch in lists)
        pages = from_messages(self._stub.EraseSubscribers(requests, timeout=_BULK_SECONDS), Erased)
        return Erased([receipt for page in pages for receipt in page.receipts], pages[0].with_data if pages else 0)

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
