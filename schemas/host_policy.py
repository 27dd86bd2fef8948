"""The policy for outbound connections to cameras and notification receivers.

Private addresses are allowed, because those hosts are often on the local network. Link-local addresses are rejected,
because cloud metadata services serve the machine's credentials there.
"""

import socket
from ipaddress import IPv6Address, ip_address

from schemas.errors import InputError

# Metadata services outside the link-local ranges: AWS's and Google's over IPv6, and Alibaba's.
METADATA_ADDRESSES = {ip_address(address) for address in ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200")}


def resolve_allowed_addresses(host: str) -> list[str]:
    """Return the allowed IP addresses of `host`, or [] if it does not resolve. Raise InputError if it is forbidden."""
    try:
        entries = socket.getaddrinfo(host.strip("[]").partition("%")[0], None, type=socket.SOCK_STREAM)
    except OSError, UnicodeError:
        return []
    resolved = dict.fromkeys(ip_address(entry[4][0]) for entry in entries)
    addresses = [(isinstance(address, IPv6Address) and address.ipv4_mapped) or address for address in resolved]
    forbidden = [address for address in addresses if address.is_link_local or address in METADATA_ADDRESSES]
    # mDNS lists a host's fe80:: address along with its routable ones, as for camera.local.
    only_ipv6_link_local = all(address.version == 6 and address.is_link_local for address in forbidden)
    if forbidden and not (only_ipv6_link_local and len(forbidden) < len(addresses)):
        raise InputError("the URL points at a link-local or cloud metadata address, which is not allowed")
    return [str(address) for address in addresses if address not in forbidden]
