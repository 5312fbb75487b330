"""Which cloud, resource group and identity to use: azure.json, overridden by the environment."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from scaler.model.errors import BadInput
from scaler.model.formats.scalars import parse_bool

FILE_SIZE_LIMIT = 1_000_000


class NoCredential(BadInput):
    """Raised last, so all the other settings are valid."""


@dataclass(frozen=True, kw_only=True)
class WorkloadIdentity:
    tenant_id: str
    client_id: str
    token_file: str


@dataclass(frozen=True, kw_only=True)
class ManagedIdentity:
    identity: str = ""
    """A client id or a resource id; "" for the VM's own identity."""


@dataclass(frozen=True, kw_only=True)
class ClientSecret:
    tenant_id: str
    client_id: str
    secret: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ClientCertificate:
    tenant_id: str
    client_id: str
    path: str
    password: str = field(default="", repr=False)


Login = WorkloadIdentity | ManagedIdentity | ClientSecret | ClientCertificate


@dataclass(frozen=True, kw_only=True)
class CloudConfig:
    subscription_id: str
    resource_group: str
    location: str = ""
    login: Login
    arm_url: str
    authority: str
    audience: str
    custom_cloud: bool = False
    prices_url: str = ""
    force_delete: bool = False


# Each azure.json key with the variables that override it. The first one that is set wins.
_VARIABLES = {
    "cloud": ("ARM_CLOUD",),
    "location": ("LOCATION",),
    "vmType": ("ARM_VM_TYPE",),
    "subscriptionId": ("ARM_SUBSCRIPTION_ID",),
    "resourceGroup": ("ARM_RESOURCE_GROUP",),
    "tenantId": ("AZURE_TENANT_ID", "ARM_TENANT_ID"),
    "aadClientId": ("AZURE_CLIENT_ID", "ARM_CLIENT_ID"),
    "aadClientSecret": ("AZURE_CLIENT_SECRET", "ARM_CLIENT_SECRET"),
    "aadClientCertPath": ("ARM_CLIENT_CERT_PATH",),
    "aadClientCertPassword": ("ARM_CLIENT_CERT_PASSWORD",),
    "useManagedIdentityExtension": ("ARM_USE_MANAGED_IDENTITY_EXTENSION",),
    "userAssignedIdentityID": ("ARM_USER_ASSIGNED_IDENTITY_ID",),
    "useWorkloadIdentityExtension": ("ARM_USE_WORKLOAD_IDENTITY_EXTENSION",),
    "useFederatedWorkloadIdentityExtension": ("ARM_USE_FEDERATED_WORKLOAD_IDENTITY_EXTENSION",),
    "aadFederatedTokenFile": ("AZURE_FEDERATED_TOKEN_FILE",),
    "enableForceDelete": ("AZURE_ENABLE_FORCE_DELETE",),
}

_PUBLIC = {
    "resourceManagerEndpoint": "https://management.azure.com",
    "activeDirectoryEndpoint": "https://login.microsoftonline.com",
    "retailPricesEndpoint": "https://prices.azure.com",
}
_CHINA = {
    "resourceManagerEndpoint": "https://management.chinacloudapi.cn",
    "activeDirectoryEndpoint": "https://login.chinacloudapi.cn",
}
_US_GOVERNMENT = {
    "resourceManagerEndpoint": "https://management.usgovcloudapi.net",
    "activeDirectoryEndpoint": "https://login.microsoftonline.us",
}
_NAMED_CLOUDS = {
    "": _PUBLIC,
    "azurecloud": _PUBLIC,
    "azurepubliccloud": _PUBLIC,
    "azurechinacloud": _CHINA,
    "azureusgovernment": _US_GOVERNMENT,
    "azureusgovernmentcloud": _US_GOVERNMENT,
}
_PRICES_PATH = "/api/retail/prices"
_GUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class _Values:
    """Settings by key. Errors name the key and never the value, which may be a secret."""

    def __init__(
        self, pairs: Mapping[str, Any], source: str, environ: Mapping[str, str] | None = None
    ) -> None:
        self._pairs = {key.lower(): value for key, value in pairs.items()}
        self._source = source
        self._environ = environ or {}

    def text(self, key: str) -> str:
        value = self._find(key)
        if not isinstance(value, str):
            raise BadInput(f"{self._name(key)} must be text in double quotes")
        return value.strip()

    def required(self, key: str, error: type[BadInput] = BadInput) -> str:
        if not (value := self.text(key)):
            raise error(f"a setting is missing: set {self._name(key)}")
        return value

    def flag(self, key: str) -> bool:
        try:
            return parse_bool(str(self._find(key)).strip() or "false")
        except ValueError:
            raise BadInput(f"{self._name(key)} must be true or false") from None

    def address(self, key: str) -> str:
        url = self.required(key).rstrip("/")
        try:
            parts = urlsplit(url)
            usable = parts.scheme == "https" and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise BadInput(f"{self._name(key)} must be an https:// address")
        return url

    def _find(self, key: str) -> Any:
        for variable in _VARIABLES.get(key, ()):
            if value := self._environ.get(variable, "").strip():
                return value
        found = self._pairs.get(key.lower())
        return "" if found is None else found

    def _name(self, key: str) -> str:
        variables = _VARIABLES.get(key, ())
        return f"{key} in {self._source}" + (f" (or {variables[0]})" if variables else "")


def load_cloud_config(
    path: str | Path | None,
    environ: Mapping[str, str],
    warn: Callable[[str], None] = lambda warning: None,
) -> CloudConfig:
    """Returns the file's settings, if there is one, under the environment's. Raises BadInput.

    `warn` gets a message for each setting that we accept, but Azure will refuse.
    """
    pairs = _read_json(Path(path), "--cloud-config") if path else {}
    values = _Values(pairs, str(path or "the --cloud-config file"), environ)
    if (vm_type := values.text("vmType")).lower() not in ("", "vmss"):
        raise BadInput(
            f"vmType {vm_type[:40]!r} is not supported: only scale sets are, not availability "
            "sets or single VMs; set vmType (or ARM_VM_TYPE) to vmss"
        )
    custom = values.text("cloud").lower() == "azurestackcloud"
    cloud = _custom_cloud(environ) if custom else _named_cloud(values.text("cloud"))
    arm_url = cloud.address("resourceManagerEndpoint")
    prices = cloud.text("retailPricesEndpoint") and cloud.address("retailPricesEndpoint")
    if not _GUID.fullmatch(subscription := values.required("subscriptionId")):
        warn("subscriptionId is not a GUID, so Azure will refuse it: see `az account show`")
    return CloudConfig(
        subscription_id=subscription,
        resource_group=values.required("resourceGroup"),
        location=values.text("location").replace(" ", "").lower(),
        arm_url=arm_url,
        authority=cloud.address("activeDirectoryEndpoint"),
        audience=cloud.text("tokenAudience").rstrip("/") or arm_url,
        custom_cloud=custom,
        prices_url=prices and prices.removesuffix(_PRICES_PATH) + _PRICES_PATH,
        force_delete=values.flag("enableForceDelete"),
        # Last, because `scaler validate` accepts NoCredential and must see every other mistake.
        login=_login(values),
    )


def _named_cloud(name: str) -> _Values:
    if name.lower() not in _NAMED_CLOUDS:
        raise BadInput(
            f"unknown cloud {name[:40]!r}: set cloud (or ARM_CLOUD) to AzurePublicCloud, "
            "AzureChinaCloud, AzureUSGovernmentCloud or AzureStackCloud"
        )
    return _Values(_NAMED_CLOUDS[name.lower()], name)


def _custom_cloud(environ: Mapping[str, str]) -> _Values:
    variable = "AZURE_ENVIRONMENT_FILEPATH"
    if not (path := environ.get(variable, "").strip()):
        raise BadInput(f"AzureStackCloud needs its endpoints: set {variable} to their JSON file")
    return _Values(_read_json(Path(path), variable), path)


def _ids(values: _Values) -> dict[str, str]:
    return {"tenant_id": values.required("tenantId"), "client_id": values.required("aadClientId")}


def _login(values: _Values) -> Login:
    managed = values.flag("useManagedIdentityExtension")
    workload = values.flag("useWorkloadIdentityExtension")
    workload |= values.flag("useFederatedWorkloadIdentityExtension")
    if managed and workload:
        raise BadInput(
            "useManagedIdentityExtension and useWorkloadIdentityExtension are both on: "
            "turn one of them off"
        )
    if workload or values.text("aadFederatedTokenFile"):
        token_file = values.required("aadFederatedTokenFile", NoCredential)
        return WorkloadIdentity(**_ids(values), token_file=token_file)
    if managed:
        return ManagedIdentity(identity=values.text("userAssignedIdentityID"))
    if secret := values.text("aadClientSecret"):
        return ClientSecret(**_ids(values), secret=secret)
    if certificate := values.text("aadClientCertPath"):
        ids, password = _ids(values), values.text("aadClientCertPassword")
        return ClientCertificate(**ids, path=certificate, password=password)
    raise NoCredential(
        "no Azure credential: set aadFederatedTokenFile, useManagedIdentityExtension, "
        "aadClientSecret or aadClientCertPath in the --cloud-config file, or its variable"
    )


def _read_json(path: Path, named_by: str) -> dict[str, Any]:
    def by_lower_key(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for key, value in pairs:
            if merged.setdefault(key.strip().lower(), value) != value:
                raise BadInput(f"{path} gives {key[:40]!r} two different values: keep one")
        return merged

    try:
        with path.open("rb") as file:
            content = file.read(FILE_SIZE_LIMIT + 1)
        if len(content) > FILE_SIZE_LIMIT:
            raise BadInput(f"{path} is over 1 MB: check that {named_by} names the right file")
        document = json.loads(content, object_pairs_hook=by_lower_key)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}; check {named_by}") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 or UTF-16 text: save it again as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid JSON: {error}; correct the file") from None
    if not isinstance(document, dict):
        raise BadInput(f'{path} must hold one JSON object, as in {{"key": "value"}}')
    return document
