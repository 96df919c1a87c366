"""What the console's scripts may ask for, each with the role that the RPC behind it needs."""

import threading
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import msgspec
from starlette.responses import Response, StreamingResponse

from aislemap.ports.exports import ExportFormat, ExportOptions
from aislemap.ports.profile import Audience, Rule
from aislemap.ports.taxonomy import Correction, Revision
from aislemap.settings import Section
from aislemap.v1.common_pb2 import ROLE_ADMIN, ROLE_READER, ROLE_WRITER, Role
from aislemap_app.frontends.console import hosts
from aislemap_app.frontends.console.services import Services

_OFFERED_LABELS = 30


class Call(NamedTuple):
    role: Role.ValueType
    shape: type
    work: Callable[[Any], object]


class _StorePath(Section, frozen=True):
    store: str
    category: str


class _Version(Section, frozen=True):
    version: int


class _LabelSearch(Section, frozen=True):
    text: Annotated[str, msgspec.Meta(max_length=1000)]
    for_rule: bool = False


class _Deletion(Section, frozen=True):
    name: str
    replaces: int | None = None


class _NamedRule(Section, frozen=True):
    name: str
    rule: Rule
    replaces: int = 0  # no audience is replaced unasked


class _Renaming(Section, frozen=True):
    name: str
    new_name: str


class _Export(Section, frozen=True):
    name: str
    recipient: str
    format: ExportFormat = "csv"
    changes: bool = False


class Api:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._deciding = threading.Lock()
        self.calls = {
            "/api/labels": Call(ROLE_READER, _LabelSearch, self._labels),
            "/api/explain": Call(ROLE_READER, _StorePath, lambda at: services.taxonomy.explain(at.category, at.store)),
            "/api/correct": Call(ROLE_WRITER, Correction, self._correct),
            "/api/undo": Call(ROLE_WRITER, _Version, self._undo),
            "/api/hosts/decide": Call(ROLE_WRITER, hosts.HostDecision, self._decide_host),
            "/api/audiences/size": Call(ROLE_READER, Rule, lambda rule: services.audiences.size(rule)),
            "/api/audiences/save": Call(ROLE_WRITER, _NamedRule, self._save),
            "/api/audiences/rename": Call(ROLE_WRITER, _Renaming, self._rename),
            "/api/audiences/delete": Call(ROLE_WRITER, _Deletion, self._delete),
            "/api/audiences/export": Call(ROLE_ADMIN, _Export, self._export),
        }

    def _labels(self, search: _LabelSearch) -> list[str]:
        labels = [found.label for found in self._services.taxonomy.find_labels(search.text, _OFFERED_LABELS)]
        return self._services.audiences.nameable(labels) if search.for_rule else labels

    def _correct(self, correction: Correction) -> Revision:
        self._services.audit("correction", store=correction.store, category=correction.category, label=correction.label)
        return self._services.taxonomy.override([correction])

    def _undo(self, undone: _Version) -> Revision:
        self._services.audit("undo", version=undone.version)
        return self._services.taxonomy.undo(undone.version)

    def _decide_host(self, decision: hosts.HostDecision) -> str:
        self._services.audit("host", host=decision.host, category=decision.category)
        with self._deciding:
            return hosts.decide(self._services.sites, decision)

    def _save(self, named: _NamedRule) -> Audience:
        self._services.audit("audience save", audience=named.name)
        return self._services.audiences.save(named.name, named.rule, named.replaces)

    def _rename(self, renaming: _Renaming) -> Audience:
        self._services.audit("audience rename", audience=renaming.name, to=renaming.new_name)
        return self._services.audiences.rename(renaming.name, renaming.new_name)

    def _delete(self, deletion: _Deletion) -> None:
        self._services.audit("audience delete", audience=deletion.name)
        self._services.audiences.delete(deletion.name, deletion.replaces)

    def _export(self, asked: _Export) -> Response:
        self._services.audit("audience export", audience=asked.name, recipient=asked.recipient)
        options = ExportOptions(changes=asked.changes)
        export = self._services.audiences.export(asked.name, asked.recipient, asked.format, options=options)
        counts = {name: getattr(export.summary, name) for name in ("as_of", "added", "removed")}
        headers = {"Aislemap-Summary": msgspec.json.encode(counts).decode()}
        return StreamingResponse(export, headers=headers, media_type="application/octet-stream")
