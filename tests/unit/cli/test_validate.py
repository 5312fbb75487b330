"""`scaler validate`."""

import json
import os
import socket

import pytest

from scaler.config.options import parse_run
from scaler.model.errors import BadInput
from tests.support import cli

POOL = "--nodes=0:9:main"
AZURE = {"subscriptionId": "0A1B2C3D-0000-4000-8000-00000000abcd", "resourceGroup": "g"}


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it made a connection"))
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("ARM_", "AZURE_", "SCALER_"))]:
        monkeypatch.delenv(name)


def problems(*flags):
    done = cli.run("validate", *flags)
    assert (done.status, done.out) == (2, "")
    return [line.removeprefix("scaler: ") for line in done.err.splitlines()]


def kubeconfig(cluster=(), **user):
    return {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1", **dict(cluster)}}],
        "users": [{"name": "u", "user": user}],
    }


def test_good_flags_and_files_pass_with_no_credential_and_no_plugin_run(tmp_path):
    plugin = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "touch"}
    (tmp_path / "kube").write_text(json.dumps(kubeconfig(exec=plugin | {"args": ["ran"]})))
    (tmp_path / "prices").write_bytes(b"\xef\xbb\xbfStandard_D4s_v5: 0.192\r\n")
    (tmp_path / "azure").write_text(json.dumps(AZURE | {"useWorkloadIdentityExtension": True}))
    files = ("--kubeconfig=kube", "--price-file", "prices", "--cloud-config=azure")

    done = cli.run("validate", POOL, *files, "--redis-url=redis://127.0.0.1:1", "--concurrency=2")

    assert (done.status, done.err) == (0, "")
    for subject in ("price file", "Redis URL", "kubeconfig", "have no credential"):
        assert subject in done.out
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--nodes=50:3:general"],
        ["--nodes=50:3:general", "--warm-pool=general:1"],
        [POOL, POOL],
        [POOL, "--warm-pool=other:1"],
        [POOL, "--scan-interval"],
        [POOL, "--dry-run", "false"],
        [POOL, "--price-file=missing"],
        [POOL, "--leader-elect-retry-period=1h"],
        [POOL, "--balancing-label=a", "--balancing-ignore-label=b"],
        [POOL, "--redis-url=http://redis"],
    ],
)
def test_one_mistake_gets_the_one_message_that_run_gives(flags):
    with pytest.raises(BadInput) as refusal:
        parse_run(flags, {})

    assert problems(*flags) == [str(refusal.value)]


def test_every_mistake_is_listed_at_once_and_no_secret(tmp_path):
    (tmp_path / "azure").write_text(json.dumps(AZURE | {"aadClientSecret": "hunter2"}))
    bad_authority = {"certificate-authority-data": "AAAA"}
    (tmp_path / "kube").write_text(json.dumps(kubeconfig(bad_authority, token="hunter2")))

    found = problems(
        *("--scan-interval", "--nodes=50:3:general", "--redis-password", "hunter2"),
        *("--token=hunter2", "-password=hunter2", "--redis-url=redis://:hunter2@redis/x"),
        *("--leader-elect-retry-period=1h", "--kubeconfig=kube", "--cloud-config=azure"),
    )

    causes = ("needs a value", "above the maximum", "--redis-password", "--token", "-password")
    causes += ("must be shorter", "its database", "certificate", "tenantId")
    assert [cause in line for cause, line in zip(causes, found, strict=True)] == [True] * 9
    assert "hunter2" not in str(found)


def test_the_azure_variables_are_checked_once_they_name_a_resource_group(monkeypatch):
    monkeypatch.setenv("ARM_SUBSCRIPTION_ID", AZURE["subscriptionId"])
    monkeypatch.setenv("ARM_CLOUD", "AzureChina")
    assert cli.run("validate", POOL) == (0, "The flags are valid.\n", "")

    monkeypatch.setenv("ARM_RESOURCE_GROUP", "g")
    assert "unknown cloud" in problems(POOL)[0]


@pytest.mark.parametrize(
    "mistake", [{"subscriptionId": ""}, {"resourceGroup": ""}, {"enableForceDelete": "maybe"}]
)
def test_a_missing_credential_hides_no_mistake_in_the_azure_settings(tmp_path, mistake):
    (tmp_path / "azure").write_text(json.dumps(AZURE | mistake))

    [problem] = problems(POOL, "--cloud-config=azure")

    assert next(iter(mistake)) in problem


@pytest.mark.parametrize("subscription", ["SUBSCRIPTION_ID", "My Production", "/subscriptions/x"])
def test_a_subscription_id_that_is_no_guid_gets_a_warning(tmp_path, subscription):
    (tmp_path / "azure").write_text(json.dumps(AZURE | {"subscriptionId": subscription}))

    done = cli.run("validate", POOL, "--cloud-config=azure")

    assert done.status == 0 and "subscriptionId is not a GUID" in done.err


def test_azure_settings_from_a_pipe_get_their_warning_too():
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        json.dump(AZURE | {"subscriptionId": "SUBSCRIPTION_ID"}, pipe)

    with os.fdopen(reading):
        done = cli.run("validate", POOL, f"--cloud-config=/dev/fd/{reading}")

    assert done.status == 0 and "subscriptionId is not a GUID" in done.err


def test_a_warning_does_not_fail_and_json_has_both():
    done = cli.run("validate", POOL, "--expander=grpc")
    assert done.status == 0 and "no support for the gRPC expander" in done.err

    done = cli.run("validate", "--expander=grpc", "--kubernetes=nowhere", "-o", "json")
    document = json.loads(done.out)
    assert (done.status, done.err, document["valid"]) == (2, "", False)
    assert (len(document["problems"]), len(document["warnings"])) == (2, 1)
