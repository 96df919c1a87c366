"""When a holder's certificate, or its authority's, runs out."""

from datetime import UTC, datetime

from cryptography import x509

from aislemap.errors import StateError
from aislemap.rpc.config import Identity


def expires_at(identity: Identity) -> datetime:
    """ca.crt may hold an old authority beside its successor, so the latest of those counts."""
    authority = max(one.not_valid_after_utc for one in x509.load_pem_x509_certificates(identity.authority))
    return min(authority, *(one.not_valid_after_utc for one in x509.load_pem_x509_certificates(identity.certificate)))


def check_unexpired(identity: Identity) -> None:
    if (end := expires_at(identity)) < datetime.now(UTC):
        raise StateError(f"the TLS certificate expired on {end:%Y-%m-%d}: renew it with `aislemap certs`")
