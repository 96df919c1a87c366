"""Prometheus metrics and JSON logs. Neither ever holds anything from a request's body."""

import logging
import sys
from datetime import UTC, datetime

import msgspec
from prometheus_client import Counter, Gauge, Histogram

CALLS = Counter("aislemap_calls", "Calls that ended, by status code.", ["method", "code"])
CALL_SECONDS = Histogram(
    "aislemap_call_seconds",
    "How long calls took, with their time in the queue.",
    ["method"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600),
)
CALLS_REFUSED = Counter("aislemap_calls_refused", "Calls that a full queue turned away.")
CALLS_OPEN = Gauge("aislemap_calls_open", "Calls queued or at work now.")
JOBS = Counter("aislemap_jobs", "Jobs that ended, by state.", ["kind", "state"])
JOBS_OPEN = Gauge("aislemap_jobs_open", "Jobs queued or at work now.")
CERTIFICATE_EXPIRY = Gauge("aislemap_certificate_expiry_timestamp_seconds", "When TLS ends; 0 without TLS.")
SHARDS = Counter("aislemap_shards", "Shards that this replica finished.")
RECORDS = Counter("aislemap_records", "Log records in those shards, by outcome.", ["outcome"])

_logger = logging.getLogger("aislemap")
is_logged = _logger.isEnabledFor


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields})


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Libraries fill their messages, and exceptions their text, with the data at hand: keep neither.
        ours = record.name == _logger.name
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "event": record.getMessage() if ours else f"{record.name} at {record.filename}:{record.lineno}",
            **getattr(record, "fields", {}),
        }
        return msgspec.json.encode(line).decode()


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(level.upper())
