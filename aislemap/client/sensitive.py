"""The typed client of SensitiveService."""

from collections.abc import Sequence

from aislemap.formats.arguments import many
from aislemap.ports.sensitive import Finding, Subject
from aislemap.rpc.client import ServiceClient
from aislemap.rpc.messages import batches, from_messages, to_message
from aislemap.settings import Settings
from aislemap.v1 import sensitive_pb2 as pb
from aislemap.v1.sensitive_pb2_grpc import SensitiveServiceStub

_CHANGE_SECONDS = 3_600  # a change judges every item again
_CALL_SUBJECTS = 5_000


class SensitiveClient(ServiceClient[SensitiveServiceStub]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "labeler", SensitiveServiceStub)

    def explain(self, subjects: Sequence[Subject]) -> list[Finding]:
        findings = []
        for batch in batches(many(subjects, "subjects"), lambda _: 1, _CALL_SUBJECTS):
            response = self._stub.ExplainSubjects(to_message({"subjects": batch}, pb.ExplainSubjectsRequest))
            findings += from_messages(response.findings, Finding)
        return findings

    def explain_item(self, store: str, item_id: str) -> list[Finding]:
        return from_messages(
            self._stub.ExplainItem(pb.ExplainItemRequest(store=store, item_id=item_id)).findings, Finding
        )

    def clear(self, subjects: Sequence[Subject], undo: bool = False) -> int:
        request = to_message({"subjects": many(subjects, "subjects"), "undo": undo}, pb.ClearAlarmsRequest)
        return self._stub.ClearAlarms(request, timeout=_CHANGE_SECONDS).changed_items

    def cleared(self) -> list[Subject]:
        return from_messages(self._stub.GetSensitiveRules(pb.GetSensitiveRulesRequest()).cleared, Subject)

    def rules(self) -> str:
        return self._stub.GetSensitiveRules(pb.GetSensitiveRulesRequest()).rules

    def set_rules(self, rules: str) -> int:
        request = pb.SetSensitiveRulesRequest(rules=rules)
        return self._stub.SetSensitiveRules(request, timeout=_CHANGE_SECONDS).changed_items
