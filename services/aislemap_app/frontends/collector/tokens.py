"""A page may name a user only with a token from the site's server, or anyone could act in anyone's name."""

import hmac
import re
import time

from aislemap.errors import RefusedError

_TOKEN = re.compile(r"([0-9]{1,12})\.([0-9a-f]{64})")


def check_token(secret: str, user: str, token: str, may_be_expired: bool) -> None:
    """A token is EXPIRY.SIGNATURE: seconds since 1970, and the hexadecimal HMAC-SHA-256 of EXPIRY.USER."""
    parts = _TOKEN.fullmatch(token)
    signed = parts and hmac.new(secret.encode(), f"{parts[1]}.{user}".encode(), "sha256").hexdigest()
    if not parts or not signed or not hmac.compare_digest(signed, parts[2]):
        raise RefusedError("a user needs a token that the site signed for that user")
    if int(parts[1]) < time.time() and not may_be_expired:
        raise RefusedError("the user's token has expired")
