"""Secret references, the stores that they point into, and redaction."""

from ._redact import redact
from ._secret import Interpolated, Secret, SecretDocument, SecretResolver, secrets_in
from ._stores import SecretError, SecretStore

__all__ = [
    "Interpolated",
    "Secret",
    "SecretDocument",
    "SecretError",
    "SecretResolver",
    "SecretStore",
    "redact",
    "secrets_in",
]
