"""The arrays that Python shares with the kernel, slot by slot."""

MAX_LINE_BYTES = 1 << 20
MAX_FIELDS = 10_000
MAX_HOST_BYTES = 253
MAX_VALUE_BYTES = 256  # of a subscriber ID or a time
MAX_AGENT_BYTES = 512  # a longer one is cut
MAX_PARTS = 6  # the fields that make up one column
MAX_SHIFT = 64  # separators inside the fields before the host
PADDING = 256  # the kernel reads 64 bytes at a time, so each buffer runs on past its content

# The input buffer: the default host, room to decode a URL in, and the lines.
DEFAULT_HOST_AT = PADDING
DECODED_AT = DEFAULT_HOST_AT + 2 * PADDING
LINES_AT = DECODED_AT + MAX_LINE_BYTES + PADDING

# The first KEPT_COLUMNS are copied out, into a text array each. The others go into the URL.
COLUMN_NAMES = (
    "url", "subscriber", "start", "end", "duration_ms", "record_type", "result", "status", "method", "agent", "bytes",
    "query", "host", "server_name", "dns_name",
)  # fmt: skip
COLUMNS = len(COLUMN_NAMES)
URL, SUBSCRIBER, START, END, DURATION, RECORD_TYPE, RESULT, STATUS, METHOD, AGENT, BYTES = range(11)
QUERY, HOST, SERVER_NAME, DNS_NAME = range(11, COLUMNS)
KEPT_COLUMNS = QUERY

# How lines split: at each separator, at runs of spaces, by keys, or a field at a time, each by a step of its own.
DELIMITED, SPACED, JSON, STEPPED = range(4)
# A step is where the text that ends its field lies among the literals, that text's length, and these flags.
STEP_SLOTS = 3
PADDED, QUOTES, BRACKETS, CLOSED, LISTED = 1, 2, 4, 8, 16
# How a log spells the percent escapes of a URL.
AS_SENT, DECODED, ENCODED_TWICE = range(3)

# The plan: int64 slots. ESCAPES is how many times backslash escapes were applied.
SYNTAX, SEPARATOR, FIELDS, COMMENT, ESCAPES, SPELLING, REQUEST_LINE, OTHER_LINES, DEFAULT_HOST_BYTES = range(9)
MAY_PASS, FIRST_HOST_FIELD, FIELD_END, PARTS = range(9, 13)
# Each column's parts, then -1. A part is a field's number from 0, or where a JSON key's path lies among the literals.
PART_SLOTS = MAX_PARTS + 1
STEPS = PARTS + COLUMNS * PART_SLOTS

# The state: int64 slots that last from call to call. USED has a bit for each column that some row has.
AT, UNTIL, LINE, RECORDS, PASSED, ROWS, ROW_ROOM, TEXT_ROOM, ODD, ODD_ROOM, KEEP, HOST_SLOTS, USED = range(13)
# The buffer is FILLED, with whole lines from AT to UNTIL. ORIGIN plus a place in it is an offset in the stream, as is
# FINISHED, for UNTIL. Lines start before END_OFFSET. The kernel reads the descriptor FILE itself while READS are left.
FILLED, ORIGIN, FINISHED, END_OFFSET, FILE, READS, READ_SIZE = range(13, 20)
STATE_SLOTS = 20
KEEP_KNOWN_HOSTS, KEEP_ANY_HOST, KEEP_EVERY_RECORD = range(3)
KEEP_WHOLE_LINES = 3  # as they are, but those plainly of other sites as empty ones; ROWS then counts bytes of text

# The rows: an array each for the line's number, the host's code and the protocol.
ROW_ARRAYS = 3
HTTP, TLS, DNS = range(3)
# An odd line is its number, its fault, its start and its end.
ODD_SLOTS = 4
TOO_FEW_FIELDS, TOO_MANY_FIELDS, NOT_JSON, TOO_LONG = range(4)

# Why the kernel came back.
DONE, FULL, NEW_HEADER, ODD_LINES, HUNGRY = range(5)

# Hosts: an open-addressed table of (hash, code), behind a filter on the last bytes of each domain.
NO_HOST = -1
FILTER_BITS = 16
