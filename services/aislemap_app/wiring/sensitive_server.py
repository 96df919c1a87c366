"""SensitiveService, over the embedded object."""

from aislemap.ports.sensitive import SensitiveRules, Subject
from aislemap.rpc.calls import Context, check_batch
from aislemap.rpc.messages import from_messages, to_message
from aislemap.v1 import sensitive_pb2 as pb
from aislemap.v1.sensitive_pb2_grpc import SensitiveServiceServicer


class SensitiveServer(SensitiveServiceServicer):
    def __init__(self, rules: SensitiveRules) -> None:
        self._rules = rules

    def ExplainSubjects(self, request: pb.ExplainSubjectsRequest, context: Context) -> pb.ExplainSubjectsResponse:
        check_batch(len(request.subjects))
        findings = self._rules.explain(from_messages(request.subjects, Subject))
        return to_message({"findings": findings}, pb.ExplainSubjectsResponse)

    def ExplainItem(self, request: pb.ExplainItemRequest, context: Context) -> pb.ExplainItemResponse:
        return to_message(
            {"findings": self._rules.explain_item(request.store, request.item_id)}, pb.ExplainItemResponse
        )

    def ClearAlarms(self, request: pb.ClearAlarmsRequest, context: Context) -> pb.ClearAlarmsResponse:
        changed = self._rules.clear(from_messages(request.subjects, Subject), request.undo)
        return pb.ClearAlarmsResponse(changed_items=changed)

    def GetSensitiveRules(self, request: pb.GetSensitiveRulesRequest, context: Context) -> pb.GetSensitiveRulesResponse:
        return to_message(
            {"rules": self._rules.rules(), "cleared": self._rules.cleared()}, pb.GetSensitiveRulesResponse
        )

    def SetSensitiveRules(self, request: pb.SetSensitiveRulesRequest, context: Context) -> pb.SetSensitiveRulesResponse:
        return pb.SetSensitiveRulesResponse(changed_items=self._rules.set_rules(request.rules))
