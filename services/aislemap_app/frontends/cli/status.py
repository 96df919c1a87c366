"""`aislemap status`."""

from datetime import UTC, datetime

import click

from aislemap.errors import AislemapError
from aislemap.settings import Settings
from aislemap_app.frontends.cli.output import print_json, print_table
from aislemap_app.wiring.status import whole_status


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(as_json: bool) -> None:
    """Check each dependency, and show how old the data is. It fails if a dependency does."""
    status = whole_status(Settings())
    if as_json:
        print_json(status)
    else:
        rows = [(check.dependency, check.failure or "ok", check.of) for check in status.checks]
        unread = f"; {status.last_run_failed_files} files failed" if status.last_run_failed_files else ""
        rows += [
            ("newest event", _told(status.newest_event), ""),
            ("last run", _told(status.last_run) + unread, ""),
            ("last purge", _told(status.last_purge), ""),
            ("certificates end", _told(status.certificate_expiry) if status.certificate_expiry else "no TLS", ""),
        ]
        print_table(["what", "state", "of"], rows)
    if failed := sorted({check.dependency for check in status.checks if check.failure}):
        raise AislemapError(f"these checks failed: {', '.join(failed)}")


def _told(moment: datetime | None) -> str:
    if not moment:
        return "never"
    hours = (datetime.now(UTC) - moment).total_seconds() / 3600
    span = f"{abs(hours):.1f} hours" if abs(hours) < 48 else f"{abs(hours) // 24:.0f} days"
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}, {span} {'ago' if hours >= 0 else 'left'}"
