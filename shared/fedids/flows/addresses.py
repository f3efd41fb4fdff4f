"""IP addresses as bytes, the same for every spelling."""

import socket
from functools import lru_cache

_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"


def as_ipv6(text: str) -> bytes | None:
    """16 bytes, with IPv4 mapped into IPv6. None if it is no address."""
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text)
        return _IPV4_IN_IPV6 + socket.inet_pton(socket.AF_INET, text)
    except (OSError, ValueError):
        return None


@lru_cache(1 << 16)
def packed_address(text: str) -> bytes:
    """The IP version and then the address, so that they sort as addresses do. Empty if it is no address."""
    text = text.strip()
    if not (address := as_ipv6(text.partition("%")[0] if ":" in text else text)):  # without a zone, such as %eth0
        return b""
    return b"\x04" + address[-4:] if address.startswith(_IPV4_IN_IPV6) else b"\x06" + address
