"""Which addresses the crawler may connect to. Hosts come from logs and from pages, so none is trusted."""

import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import urlsplit

from aislemap.errors import BadInputError

MAX_URL_CHARACTERS = 8192
_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")  # private in Python only from 3.11.10


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
    inner = IPv4Address(address.packed[-4:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
    return is_public(inner) if inner else address.is_global and address in _GLOBAL_UNICAST


def web_url(text: str) -> str:
    """Checks a URL that is to be fetched. A bare host means its front page."""
    url = text.strip()
    try:
        if "://" not in url:
            url = url.removeprefix("//")
            url = f"{'https' if urlsplit(f'//{url}').port in (None, 443) else 'http'}://{url}"
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.port != 0 and (parts.hostname or "").encode("idna")
    except ValueError as error:
        raise BadInputError("the address is not a web address") from error
    if not usable or any(character <= " " for character in parts.netloc) or len(url) > MAX_URL_CHARACTERS:
        raise BadInputError(f"the address is not an http or https URL of at most {MAX_URL_CHARACTERS} characters")
    if "@" in parts.netloc:
        raise BadInputError("the address holds a user name or password, and the crawler logs in nowhere")
    return parts._replace(path=parts.path or "/", fragment="").geturl()


class Guard:
    """It stands in for getaddrinfo, so the addresses that it checks are the very ones connected to."""

    def __init__(self, allowed: Iterable[str]) -> None:
        """Each of `allowed` is a host, a host and port, or a network that covers hosts written as addresses."""
        self._names = {name.strip().lower() for name in allowed}
        self._networks = []
        for name in self._names:
            with suppress(ValueError):
                self._networks.append(ip_network(name.strip("[]"), strict=False))
        self.refused: set[str] = set()

    def allows(self, host: str, port: int) -> bool:
        host = host.lower().rstrip(".")
        if not self._names.isdisjoint((host, f"{host}:{port}", f"[{host}]:{port}")):
            return True
        with suppress(ValueError):
            return any(ip_address(host) in network for network in self._networks)
        return False

    def getaddrinfo(self, host: Any, port: Any, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0) -> Any:
        try:
            found = socket.getaddrinfo(host, port, family, type, proto, flags)
        except UnicodeError as error:
            raise socket.gaierror(str(error)) from error
        if not self.allows(host, port) and not all(is_public(ip_address(entry[4][0])) for entry in found):
            self.refused.add(host.lower())
            raise socket.gaierror(f"{host} is not a public address")
        return found
