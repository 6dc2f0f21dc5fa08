"""Secret references into HashiCorp Vault, such as `vault:secret/llm#openai`."""

from modelbay import SecretStore, hookimpl

from ._options import VaultOptions
from ._store import VaultStore

__all__ = ["VaultOptions"]


@hookimpl
def modelbay_plugin_options() -> type[VaultOptions]:
    return VaultOptions


@hookimpl
def modelbay_secret_store(options: VaultOptions) -> SecretStore:
    return VaultStore(options)
