"""A generated service-account key, and a loopback server that issues tokens for it."""

import itertools
import json
from functools import cache

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from modelbay.testing import Canned, LoopbackVendor


@cache
def private_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def key_file(folder, token_url, **changes):
    """Writes a service account's file whose tokens come from `token_url`, and returns its path."""
    pem = private_key().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    info = {
        "type": "service_account",
        "project_id": "acme",
        "client_email": "robot@acme.example",
        "private_key": pem.decode(),
        "token_uri": token_url,
    }
    path = folder / "key.json"
    path.write_text(json.dumps(info | changes, indent=2))
    return path


def issuing(expires_in=3600, **how):
    """A script that answers with `issued-token-1`, `issued-token-2` and so on."""
    numbers = itertools.count(1)
    return lambda _: Canned.json({"access_token": f"issued-token-{next(numbers)}", "expires_in": expires_in}, **how)


def token_server(tls=None):
    return LoopbackVendor(issuing(), tls=tls)
