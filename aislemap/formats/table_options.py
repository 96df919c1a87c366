"""What a user may say about a table, in every command and call that reads one."""

import msgspec


class TableOptions(msgspec.Struct, frozen=True):
    encoding: str = "utf-8"
    columns: dict[str, str] = {}  # from aislemap's name to the file's; "" says that the file has no such column


AS_IS = TableOptions()
