"""Which certificates to trust and to show, and which proxy to go through."""

import ipaddress
import os
import ssl
from functools import lru_cache
from pathlib import Path

from yarl import URL

from modelbay.secrets import Secret

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def tls_context(
    ca_bundle: Path | None, certificate: Path | None = None, key: Path | None = None, password: Secret | None = None
) -> ssl.SSLContext:
    """A context that entries with the same files share, so that they share connections too.

    Raises:
        OSError: A file cannot be read, or is not what it should be.
    """
    modified = tuple(path.stat().st_mtime_ns for path in (ca_bundle, certificate, key) if path)
    return _load_context(ca_bundle, certificate, key, password, modified)


@lru_cache(maxsize=32)
def _load_context(
    ca_bundle: Path | None, certificate: Path | None, key: Path | None, password: Secret | None, modified: object
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca_bundle)
    if certificate:
        # Always a function: without one, OpenSSL would ask for the password of an encrypted key on the terminal.
        context.load_cert_chain(certificate, key, password.reveal if password else bytes)
    return context


def proxy_from_environment(url: URL) -> str | None:
    """What `HTTPS_PROXY` and its kin say. aiohttp's own support would also read `.netrc`, on every request."""
    proxy = _variable(f"{url.scheme}_proxy") or _variable("all_proxy")
    if not proxy or url.host in _LOOPBACK:
        return None
    from urllib.request import proxy_bypass

    if proxy_bypass(url.host_port_subcomponent or "") or _is_in_a_range(url.host or "", _variable("no_proxy")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.upper(), "")


def _is_in_a_range(host: str, no_proxy: str) -> bool:
    """Python knows names in `NO_PROXY`, but not ranges such as 10.0.0.0/8. As in curl, a name is not looked up."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    for item in no_proxy.split(","):
        try:
            if address in ipaddress.ip_network(item.strip(), strict=False):
                return True
        except ValueError:
            continue
    return False
