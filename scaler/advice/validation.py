"""`scaler validate`: what would stop `scaler run` at start-up, found without a connection."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from scaler.config import options
from scaler.config.cloud import NoCredential, load_cloud_config
from scaler.config.commands import REDIS_URL_VARIABLE
from scaler.model.errors import BadInput
from scaler.model.settings import Settings
from scaler.views.documents import Document

_POOL_FLAGS = ("--nodes", "--node-group-auto-discovery")


class Validation(Document, frozen=True, kw_only=True):
    valid: bool
    problems: Sequence[str]
    warnings: Sequence[str]
    checked: Sequence[str]
    """What was given besides the flags."""


def validate(
    values: Mapping[str, Any], refused: Sequence[str], environ: Mapping[str, str]
) -> Validation:
    """Takes the flags that could be parsed, and the messages about those that could not."""
    settings = options.unchecked_settings(Settings(), values)
    problems = [*refused, *options.conflicts(values, settings)]
    # A pool whose flag was refused would otherwise be reported as missing too.
    if not any(problem.startswith(_POOL_FLAGS) for problem in refused):
        problems += options.pool_mistakes(settings)
    warnings = list(options.flag_warnings(values, settings))
    if ignored := options.ignored_flags(values):
        warnings.append(f"these flags are ignored: {' '.join(f'--{name}' for name in ignored)}")
    checked = ["the price file"] if values.get("price_file") else []
    for subject, check in _checks(values, environ, warnings.append):
        try:
            check()
        except NoCredential:
            subject += ", which have no credential here"
        except BadInput as error:
            problems.append(str(error))
        checked += filter(None, [subject])
    problems = list(dict.fromkeys(problems))
    return Validation(valid=not problems, problems=problems, warnings=warnings, checked=checked)


def _checks(
    values: Mapping[str, Any], environ: Mapping[str, str], warn: Callable[[str], None]
) -> Iterator[tuple[str, Callable[[], object]]]:
    has_url = values["redis_url"] or environ.get(REDIS_URL_VARIABLE, "").strip()
    yield "the Redis URL" if has_url else "", partial(options.given_redis_url, values, environ)
    if values["kubeconfig"] or values["kubernetes"]:
        subject = "the kubeconfig" if values["kubeconfig"] else ""
        yield subject, partial(_check_kubernetes, values["kubeconfig"], values["kubernetes"])
    # Not ARM_SUBSCRIPTION_ID, which many a CI job has for Terraform.
    if (path := values["cloud_config"]) or environ.get("ARM_RESOURCE_GROUP", "").strip():
        yield "the Azure settings", partial(load_cloud_config, path, environ, warn)


def _check_kubernetes(kubeconfig: str, server: str) -> None:
    # Imported late, because the Kubernetes client is slow to load.
    from scaler.kube import client_config
    from scaler.kube.identity import Identity
    from scaler.kube.transport import connection_pools

    if not kubeconfig:
        client_config.checked_url(server)
        return
    config = client_config.load([kubeconfig], server=server, context="", attended=False)
    identity = config.identity
    connection_pools(config, identity.certificate if isinstance(identity, Identity) else b"")
