"""Talks to Vault, and says why when that fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import hvac
import requests
from hvac import exceptions

from modelbay import SecretError
from modelbay.secrets import redact

from ._options import VaultOptions


class OutageError(SecretError):
    """No secret can be read, whatever its path."""


class Server:
    def __init__(self, options: VaultOptions) -> None:
        self._options = options
        self._name = f"Vault at {options.url}"
        self._session = session = requests.Session()
        session.trust_env = False  # or requests would add a login from .netrc
        session.verify = str(options.ca_bundle) if options.ca_bundle else True
        session.proxies = {"all": options.proxy} if options.proxy else {}
        session.hooks["response"].append(self._refuse_redirect)
        self._client = hvac.Client(
            options.url,
            # For these three, None would make hvac look in the environment and the home folder.
            token="",
            cert=(),
            verify=session.verify,
            timeout=options.timeout,
            session=session,
            namespace=options.namespace,
        )
        self._logged_in = False

    def fields_at(self, path: str) -> dict[str, Any]:
        # No connection is kept: reads are rare, and a forked worker must not share one.
        with self._session, self._explaining_outages():
            try:
                return self._read_logged_in(path)
            except exceptions.Forbidden as error:
                raise SecretError(
                    f"{self._name} denied access ({self._said(error)}). Check that the token is valid, "
                    f"and that its policy may read {self._api_path(path)}"
                ) from None
            except exceptions.InvalidPath:
                mount, _, version = self._locate(path)
                raise SecretError(
                    f"{self._name} has no secret at {path}, or its latest version is deleted. It was looked for in "
                    f"a KV version {version} engine at {mount}/; if that is wrong, state the engine under `mounts`"
                ) from None

    def _read_logged_in(self, path: str) -> dict[str, Any]:
        if self._logged_in:
            try:
                return self._read(path)
            except exceptions.Forbidden:
                if not self._token_is_dead():
                    raise
            if self._options.credential:
                self._options.credential.refresh()  # an agent or the kubelet may have replaced the file
        self._log_in()
        return self._read(path)

    def _token_is_dead(self) -> bool:
        """Vault answers an expired token and a missing permission alike, and a login may use up a secret id."""
        return not self._client.is_authenticated()

    def _log_in(self) -> None:
        options, auth = self._options, self._client.auth
        credential = options.credential.reveal() if options.credential else None
        self._client.token = credential if options.token else ""
        try:
            if options.approle:
                auth.approle.login(options.approle.role_id, credential, mount_point=options.approle.mount)
            elif options.kubernetes:
                auth.kubernetes.login(options.kubernetes.role, credential, mount_point=options.kubernetes.mount)
        except (exceptions.InvalidRequest, exceptions.Forbidden, exceptions.InvalidPath) as error:
            raise OutageError(
                f"{self._name} refused the {'AppRole' if options.approle else 'Kubernetes'} login "
                f"({self._said(error)}). Check the role, its credential and `mount`"
            ) from None
        self._logged_in = True

    def _read(self, path: str) -> dict[str, Any]:
        mount, rest, version = self._locate(path)
        engines = self._client.secrets.kv
        if version == 1:
            return {**engines.v1.read_secret(rest, mount_point=mount)["data"]}
        latest = engines.v2.read_secret_version(rest, mount_point=mount, raise_on_deleted_version=True)
        return {**latest["data"]["data"]}

    def _locate(self, path: str) -> tuple[str, str, int]:
        """The mount, the path within it, and its KV version."""
        versions = {mount.rstrip("/"): version for mount, version in self._options.mounts.items()}
        mount = max((name for name in versions if path.startswith(f"{name}/")), key=len, default=path.split("/")[0])
        return mount, path[len(mount) + 1 :], versions.get(mount, 2)

    def _api_path(self, path: str) -> str:
        mount, rest, version = self._locate(path)
        return path if version == 1 else f"{mount}/data/{rest}"

    def _refuse_redirect(self, response: requests.Response, **_: object) -> None:
        if response.is_redirect:
            response.close()
            raise OutageError(
                f"{self._name} answered with a redirect, which is not followed with a token. "
                "Set `url` to the active node or its load balancer"
            )

    @contextmanager
    def _explaining_outages(self) -> Iterator[None]:
        name = self._name
        try:
            yield
        except exceptions.VaultError as error:
            said = self._said(error)
            if "sealed" in said:
                raise OutageError(f"{name} is sealed; unseal it") from None
            raise OutageError(f"{name} failed with {type(error).__name__} ({said})") from None
        except requests.exceptions.SSLError as error:
            raise OutageError(f"TLS with {name} failed ({_root_cause(error)}). Check `url` and `ca_bundle`") from None
        except requests.Timeout:
            raise OutageError(f"{name} did not answer within {self._options.timeout:g} s") from None
        except requests.RequestException as error:
            raise OutageError(f"cannot reach {name} ({_root_cause(error)}). Check `url`") from None
        except OSError:  # what requests raises for a bundle that is not there
            raise OutageError(f"`ca_bundle` {self._options.ca_bundle} cannot be read") from None
        except UnicodeError:
            raise OutageError("the Vault token has characters that no token has") from None
        except (KeyError, TypeError, AttributeError):
            raise OutageError(f"the reply from {name} is not Vault's. Check `url`") from None

    def _said(self, error: Any) -> str:
        """Vault's own words, without a credential that it or a proxy may have echoed."""
        said = error.errors or ["it gave no reason"]
        text = "; ".join(map(str, said)) if isinstance(said, list) else str(said)
        credential = self._options.credential
        values = [self._client.token, *(credential.values_to_redact() if credential else ())]
        return " ".join(redact(text, filter(None, values)).split())[:300]


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or type(error).__name__
