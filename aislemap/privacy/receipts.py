"""The number of an erasure's receipt."""

import hashlib
from datetime import datetime


def receipt_number(pseudonym: str, erased_at: datetime) -> str:
    """It can be checked against the ledger, and tells nothing of the subscriber."""
    return hashlib.sha256(f"{pseudonym} {erased_at.timestamp()}".encode()).hexdigest()[:24]
