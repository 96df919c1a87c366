"""What the collector's tests share."""

import hmac
import time

import polars as pl

from aislemap.ports.profile import ACTION_SCHEMA
from aislemap_app.wiring.profile import open_profiles


def token(secret, user, seconds=3600):
    """As docs/live.md tells a site to make it."""
    expiry = int(time.time()) + seconds
    return f"{expiry}.{hmac.new(secret.encode(), f'{expiry}.{user}'.encode(), 'sha256').hexdigest()}"


def stored(settings):
    return pl.concat([ACTION_SCHEMA.to_frame(), *open_profiles(settings).actions()]).sort("time")
