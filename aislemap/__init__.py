"""The ground floor: the API's stubs, the Python client, and what all services share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aislemap.client.connect import Client

__all__ = ["Client"]


def __getattr__(name: str) -> "type[Client]":
    """`aislemap.Client`, loaded at its first use: every command imports this package."""
    if name != "Client":
        raise AttributeError(f"module 'aislemap' has no attribute {name!r}")
    from aislemap.client.connect import Client

    return Client
