"""The arrays that Python shares with the kernel, slot by slot."""

MAX_LINE_BYTES = 1 << 20
MAX_HOST_BYTES = 253
MAX_VALUE_BYTES = 256  # of a subscriber ID or a time
MAX_SHIFT = 64  # separators inside the fields before the host
PADDING = 256  # the kernel reads 64 bytes at a time, so each buffer runs on past its content

# The columns that a layout may name. NOTE is a duration or a record type; SERVER_NAME stands in for an absent HOST.
URL, SUBSCRIBER, START, END, NOTE, HOST, SERVER_NAME = range(7)
COLUMNS = 7
KEPT_COLUMNS = 5  # the first five are copied out, into a text array each

# How lines split.
DELIMITED, SPACED, JSON = range(3)

# The plan: int64 slots. Each column has its field number from 0, or -1; in JSON, the length of its key.
SYNTAX, SEPARATOR, FIELDS, COMMENT, ESCAPES, KEEP_ALL, HOST_SLOTS, POSITIONS = range(8)
PLAN_SLOTS = POSITIONS + COLUMNS
KEY_BYTES = 256  # each column's JSON key, with its quotes, has this much room

# The state: int64 slots that last from call to call.
AT, UNTIL, LINE, RECORDS, ROWS, ROW_ROOM, TEXT_ROOM, ODD, ODD_ROOM = range(9)
STATE_SLOTS = 9

# A row is the line's number and the host's code. An odd line is its number, its fault, its start and its end.
ROW_SLOTS, ODD_SLOTS = 2, 4
TOO_FEW_FIELDS, TOO_MANY_FIELDS, NOT_JSON, TOO_LONG = range(4)

# Why the kernel came back.
DONE, FULL, NEW_HEADER = range(3)

# Hosts: an open-addressed table of (hash, code), behind a filter on the last bytes of each domain.
NO_HOST = -1
FILTER_BITS = 16
HASH_FACTOR = 0x100000001B3
MIX_FACTOR = 0x1E3779B97F4A7C15
