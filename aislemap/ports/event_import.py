"""An import of events that another tool recorded."""

from typing import Literal

import msgspec

from aislemap.formats.table_options import AS_IS
from aislemap.ports.extractor import LabelOptions


class EventImport(msgspec.Struct, frozen=True):
    options: LabelOptions  # its consent and leases count as for logs
    store: str = ""  # a name or host, for events that name none
    kind: Literal["", "view", "list", "cart", "purchase"] = ""  # of a table's rows that name none
    timezone: str = ""  # of a table's times that name none, if not UTC
    encoding: str = AS_IS.encoding
    columns: dict[str, str] = {}  # from aislemap's name to the file's
