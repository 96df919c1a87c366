"""Opens a log file's content."""

from extractor_svc.probe import opened_log

__all__ = ["opened_log"]
