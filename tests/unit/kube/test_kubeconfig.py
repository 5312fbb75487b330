"""A kubeconfig's exec plugin, proxy and impersonation work as in kubectl, or are refused."""

import base64
import json
import sys
import time
from datetime import UTC, datetime

import pytest
import yaml
from cryptography import x509

from scaler.kube import exec_plugin
from scaler.kube.api import Refused, Unreachable
from scaler.kube.client import connect
from scaler.kube.client_config import load
from scaler.kube.port_forward import Tunnel
from scaler.model.errors import BadInput
from scaler.sandbox import certificates
from tests.support.cli import run
from tests.support.proxies import Proxy, serving_tls
from tests.support.scripted_api import ScriptedApi

SECRET = "s3cret"
VERSION = "client.authentication.k8s.io/v1beta1"


def document(server="https://127.0.0.1:1", user=None, **cluster):
    cluster = {key.replace("_", "-"): value for key, value in cluster.items()}
    return {
        "current-context": "here",
        "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "u", "user": user or {"token": SECRET}}],
    }


@pytest.fixture
def saved(tmp_path):
    def save(*arguments, **options):
        (tmp_path / "config").write_text(yaml.safe_dump(document(*arguments, **options)))
        return str(tmp_path / "config")

    return save


@pytest.fixture
def files(tmp_path):
    return certificates.issue(tmp_path / "tls")


@pytest.fixture
def server():
    with ScriptedApi() as server:
        yield server


@pytest.fixture
def plugin(tmp_path):
    """A user whose plugin runs `code`, and prints `status`. `runs` counts from 1."""

    def write(code="", **options):
        (script := tmp_path / "plugin").write_text(
            f"#!{sys.executable} -S\n"
            "import json, os, signal, sys\n"
            f"with open({str(tmp_path / 'runs')!r}, 'a') as log:\n"
            "    log.write('x')\n"
            "    runs = log.tell()\n"
            "status = {'token': f'token-{runs}'}\n"
            f"{code}\n"
            f"print(json.dumps({{'apiVersion': {VERSION!r}, 'status': status}}))\n"
        )
        script.chmod(0o700)
        return {"exec": {"apiVersion": VERSION, "command": "./plugin", "args": [SECRET]} | options}

    return write


def sent(client, server, status=200):
    server.reply({}, status=status)
    client.request("GET", "/version")
    return server.requests[-1].headers


def expiring(unix):
    return f"status['expirationTimestamp'] = {datetime.fromtimestamp(unix, UTC).isoformat()!r}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_indented_with_tabs_is_read(tmp_path, server, encoding):
    (path := tmp_path / "config").write_text(
        json.dumps(document(server.url), indent="\t"), encoding
    )

    assert sent(connect(str(path)), server)["Authorization"] == f"Bearer {SECRET}"


def test_an_empty_file_among_several_is_passed_over(tmp_path, saved):
    (tmp_path / "empty").touch()

    assert connect([str(tmp_path / "empty"), saved()]).server == "https://127.0.0.1:1"


def test_a_token_file_saved_on_windows_works(tmp_path, saved, server):
    (tmp_path / "token").write_text("abc\r\n", "utf-16")

    client = connect(saved(server.url, {"tokenFile": "token"}))

    assert sent(client, server)["Authorization"] == "Bearer abc"


REFUSED = {
    "insecure-skip-tls-verify`": document(insecure_skip_tls_verify="false"),
    "both certificate-authority and insecure": document(
        insecure_skip_tls_verify=True, certificate_authority_data="eA=="
    ),
    "kubelogin convert-kubeconfig": document(user={"auth-provider": {"name": "azure"}}),
    "both a token and a username": document(user={"token": SECRET, "username": "me"}),
    "need a user in `as`": document(user={"as-groups": ["admins"]}),
    "line break": document(user={"as": "me\nX-Other: 1"}),
    "proxy-url must be": document(proxy_url=f"ftp://me:{SECRET}@127.0.0.1"),
    "socks5:// address": document(proxy_url=f"http://{SECRET}:1/x@127.0.0.1"),
    "apiVersion must be": document(user={"exec": {"command": "x"}}),
    "no user named 'u'": document() | {"users": []},
    "are named 'u'": document() | {"users": document()["users"] * 2},
    "no client-key": document(user={"client-certificate-data": "eA=="}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_is_ambiguous_or_unsafe_is_refused_by_name(tmp_path, cause):
    (path := tmp_path / "config").write_text(yaml.safe_dump(REFUSED[cause]))

    with pytest.raises(BadInput, match=cause) as refusal:
        connect(str(path))

    assert SECRET not in str(refusal.value)


def test_certificates_are_checked_unless_that_is_turned_off(saved, files):
    with serving_tls(ScriptedApi(), files) as server:
        with pytest.raises(Unreachable, match="TLS"):
            connect(saved(server.url, insecure_skip_tls_verify=False)).request("GET", "/")
        with pytest.warns(match="Unverified"):
            assert sent(connect(saved(server.url, insecure_skip_tls_verify=True)), server)


def test_impersonation_goes_with_requests_and_port_forwards(saved, server):
    user = {"as": "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.io/y": ["z"]}}
    client = connect(saved(server.url, user))

    sent(client, server)
    server.reply({}, status=403)
    with pytest.raises(Refused):
        Tunnel(client, "default/planner", 80, 10)

    assert len(server.requests) == 2
    for headers in (request.headers for request in server.requests):
        assert headers["Impersonate-User"].encode("latin-1").decode() == "zoë"
        assert headers.get_all("Impersonate-Group") == ["a", "b"]
        assert (headers["Impersonate-Uid"], headers["Impersonate-Extra-x.io%2Fy"]) == ("7", "z")


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_requests_and_port_forwards_go_by_a_proxy_with_a_password(
    saved, files, scheme, monkeypatch
):
    monkeypatch.setenv("no_proxy", "*")
    proxy = Proxy(scheme, f"me:{SECRET}@/")
    with (
        serving_tls(ScriptedApi(), files) as server,
        serving_tls(proxy, files) if scheme == "https" else proxy,
    ):

        def client(password):
            url = f"{scheme}://me:{password}@127.0.0.1:{proxy.server_address[1]}"
            named = server.url.replace("127.0.0.1", "localhost")
            return connect(saved(named, proxy_url=url, certificate_authority=str(files.ca_file)))

        assert "Proxy-Authorization" not in sent(client(f"{SECRET}%40%2F"), server)
        server.reply({"message": "no such pod"}, status=404)
        with pytest.raises(Refused, match="no such pod"):
            Tunnel(client(f"{SECRET}%40%2F"), "default/planner", 80, 10)
        with pytest.raises(Unreachable, match=r"proxy.*(407|authentication failed)") as failure:
            client(SECRET).request("GET", "/version")

    assert proxy.hosts == ["localhost", "localhost"]
    assert SECRET not in str(failure.value)


@pytest.mark.parametrize(
    ("host", "proxied"), [("aks.example", True), ("near.example", False), ("127.0.0.1", False)]
)
def test_the_environments_proxy_spares_loopback_and_no_proxy(saved, monkeypatch, host, proxied):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", "near.example")

    config = load([saved(f"https://{host}")], server="", context="", attended=False)

    assert str(config.proxy) == ("http://127.0.0.1:3128" if proxied else "None")


def test_a_plugin_runs_once_for_all_clients_and_again_when_its_token_is_rejected(
    saved, server, plugin, monkeypatch
):
    monkeypatch.setattr("scaler.kube.client.TOKEN_LIFETIME", 0)
    path = saved(server.url, plugin())
    one, other = connect(path), connect(path)

    assert {sent(each, server)["Authorization"] for each in (one, other, one)} == {"Bearer token-1"}
    with pytest.raises(Refused):
        sent(one, server, status=401)
    assert sent(other, server)["Authorization"] == "Bearer token-2"


def test_an_expired_token_is_not_sent_and_nothing_goes_out_without_one(saved, server, plugin):
    client = connect(saved(server.url, plugin(f"{expiring(1)}\nif runs > 2: sys.exit(1)")))

    assert sent(client, server)["Authorization"] == "Bearer token-2"
    with pytest.raises(Unreachable, match="failed with status 1"):
        client.request("GET", "/version")
    assert len(server.requests) == 1


def test_a_token_is_renewed_ahead_of_its_expiry_while_requests_go_on(
    saved, server, plugin, monkeypatch
):
    expiry = time.time() + 3600
    client = connect(saved(server.url, plugin(expiring(expiry))))
    monkeypatch.setattr(time, "time", lambda: expiry - 30)

    assert sent(client, server)["Authorization"] == "Bearer token-1"
    while (token := sent(client, server)["Authorization"]) == "Bearer token-1":
        pass
    assert token == "Bearer token-2"


def test_a_plugin_is_told_what_kubectl_tells_it(saved, server, plugin):
    code = "status['token'] = os.environ['WHO'] + ' ' + os.environ['KUBERNETES_EXEC_INFO']"
    user = plugin(code, env=[{"name": "WHO", "value": "me"}], provideClusterInfo=True)

    _, who, info = sent(connect(saved(server.url, user)), server)["Authorization"].split(" ", 2)

    assert who == "me"
    assert json.loads(info)["spec"] == {"interactive": False, "cluster": {"server": server.url}}


def test_certificates_without_key_identifiers_are_accepted(saved, tmp_path, monkeypatch):
    add = x509.CertificateBuilder.add_extension

    def add_others(builder, extension, critical):
        is_identifier = type(extension).__name__.endswith("KeyIdentifier")
        return builder if is_identifier else add(builder, extension, critical)

    monkeypatch.setattr(x509.CertificateBuilder, "add_extension", add_others)
    files = certificates.issue(tmp_path / "tls")
    with serving_tls(ScriptedApi(), files) as server:
        path = saved(server.url, certificate_authority=str(files.ca_file))

        assert sent(connect(path), server)["Authorization"] == f"Bearer {SECRET}"


@pytest.mark.parametrize("has_memfd", [True, False], ids=["this Python", "macOS or conda"])
def test_a_plugin_may_give_a_client_certificate(saved, files, plugin, monkeypatch, has_memfd):
    if not has_memfd:
        monkeypatch.delattr("os.memfd_create", raising=False)
    pair = {
        "clientCertificateData": files.cert_file.read_text(),
        "clientKeyData": files.key_file.read_text(),
    }
    authority = base64.b64encode(files.ca_file.read_bytes()).decode()
    with serving_tls(ScriptedApi(), files, clients=files.ca_file) as server:
        path = saved(server.url, plugin(f"status = {pair!r}"), certificate_authority_data=authority)

        assert "Authorization" not in sent(connect(path), server)


@pytest.mark.parametrize(
    ("code", "options", "cause"),
    [
        ("", {"command": "./gone", "installHint": "Get\nkubelogin"}, "be run.*Get kubelogin"),
        (f"print({SECRET!r}, file=sys.stderr); sys.exit({SECRET!r})", {}, "status 1"),
        (f"print({SECRET!r})", {}, "did not print a valid ExecCredential"),
        ("status = {}", {}, "neither a token nor a certificate"),
        ("while True: print('x' * 9999)", {}, "more than the limit"),
        ("", {"interactiveMode": "Always"}, "no terminal"),
        ("", {"apiVersion": "client.authentication.k8s.io/v1"}, "another apiVersion"),
    ],
)
def test_a_plugin_that_fails_is_named_without_its_output(
    saved, plugin, capfd, code, options, cause
):
    with pytest.raises(BadInput, match=f"exec plugin.*{cause}") as refusal:
        connect(saved(user=plugin(code, **options)))

    assert SECRET not in str(refusal.value) + "".join(capfd.readouterr())


def test_a_plugin_that_hangs_is_ended(saved, plugin, monkeypatch):
    monkeypatch.setattr(exec_plugin, "TIMEOUT", 0.2)

    with pytest.raises(BadInput, match=r"no answer in 0\.2 s"):
        connect(saved(user=plugin("signal.pause()")))


def test_a_command_shows_a_plugins_prompt_when_its_output_is_piped(saved, plugin, capfd):
    path = saved(user=plugin("print('enter the code ABC', file=sys.stderr)"))

    done = run("status", "-o", "json", f"--kubeconfig={path}")

    assert "enter the code ABC" in done.err + capfd.readouterr().err
    assert done.out == ""
