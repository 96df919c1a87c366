"""The errors that users see. Messages name the cause and never hold a subscriber ID or a logged URL."""


class AislemapError(Exception):
    """The work failed."""

    exit_status = 1
    reason = "FAILED"


class BadInputError(AislemapError):
    """The call is wrong, or its input cannot be used."""

    exit_status = 2
    reason = "BAD_INPUT"


class NotFoundError(BadInputError):
    """The call names something that does not exist."""

    reason = "NOT_FOUND"


class LimitError(BadInputError):
    """The input is past a stated limit of size or nesting."""

    reason = "LIMIT_EXCEEDED"


class RefusedError(AislemapError):
    """A privacy or access rule forbids the call."""

    exit_status = 2
    reason = "REFUSED"


class StateError(AislemapError):
    """What is stored does not allow the call: a different key, a newer format, a model not yet trained."""

    reason = "BAD_STATE"


class ConflictError(StateError):
    """Someone else changed it since the caller read it."""

    reason = "CONFLICT"


class DiskFullError(StateError):
    """There is no room for what must be stored."""

    reason = "DISK_FULL"


class UnavailableError(AislemapError):
    """A server that the call needs did not answer; a later try may work."""

    reason = "UNAVAILABLE"


class CancelledError(AislemapError):
    """The caller cancelled the work."""

    reason = "CANCELLED"
