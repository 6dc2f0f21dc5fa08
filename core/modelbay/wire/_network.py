"""Which certificate authorities to trust, and which proxy to go through."""

import os
import ssl
from functools import lru_cache
from pathlib import Path

from yarl import URL

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def tls_context(ca_bundle: Path) -> ssl.SSLContext:
    return _load_authorities(ca_bundle, ca_bundle.stat().st_mtime_ns)


@lru_cache(maxsize=32)
def _load_authorities(ca_bundle: Path, modified: int) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=ca_bundle)


def proxy_from_environment(url: URL) -> str | None:
    """What `HTTPS_PROXY` and its kin say. aiohttp's own support would also read `.netrc`, on every request."""
    names = (f"{url.scheme}_proxy", "all_proxy")
    proxy = next(filter(None, (os.environ.get(name) or os.environ.get(name.upper()) for name in names)), None)
    if proxy is None or url.host in _LOOPBACK:
        return None
    from urllib.request import proxy_bypass

    if proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
