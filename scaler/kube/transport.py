"""Connections to the API server: its TLS, and the proxy on the way."""

import os
import socket
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import urllib3
from kubernetes.utils.keepalive import tcp_keepalive_socket_options
from urllib3.contrib.socks import SOCKSProxyManager
from urllib3.util import create_urllib3_context

from scaler.kube.client_config import ClientConfig
from scaler.model.errors import BadInput

POOL_SIZE = 32


def connection_pools(config: ClientConfig, certificate: bytes) -> urllib3.PoolManager:
    context = _tls_context(config, certificate)
    options: dict[str, Any] = {
        "maxsize": POOL_SIZE,
        "socket_options": tcp_keepalive_socket_options(),
        "ssl_context": context,
        "cert_reqs": context.verify_mode,
        "server_hostname": config.server_name or None,
    }
    if not (proxy := config.proxy):
        return urllib3.PoolManager(**options)
    # The address goes without its password, since errors quote it.
    user, _, password = map(unquote, (proxy.auth or "").partition(":"))
    if str(proxy.scheme).startswith("socks"):
        # As in Go, the proxy resolves the server's name.
        address = f"socks5h://{proxy.netloc}"
        return SOCKSProxyManager(address, user or None, password or None, **options)
    if proxy.auth:
        login = f"{user}:{password}"
        headers = urllib3.make_headers(proxy_basic_auth=login, proxy_basic_auth_encoding="utf-8")
        options["proxy_headers"] = headers
    if proxy.scheme == "https":
        options["proxy_ssl_context"] = trusting = _tls_context(config, b"")
        trusting.load_default_certs()
    return urllib3.ProxyManager(f"{proxy.scheme}://{proxy.netloc}", **options)


def open_socket(pools: urllib3.PoolManager, server: str, timeout: float) -> socket.socket:
    """Returns a socket with a request's proxy and TLS, for a protocol other than HTTP."""
    url = urllib3.util.parse_url(server)
    pool: Any = pools.connection_from_url(server)
    first_hop = pool.proxy or pool
    connection = pool.ConnectionCls(
        host=first_hop.host, port=first_hop.port, timeout=timeout, **pool.conn_kw
    )
    if pool.proxy:
        port = url.port or urllib3.connection.port_by_scheme[str(url.scheme)]
        connection.set_tunnel(url.host, port, pool.proxy_headers, pool.proxy.scheme)
    try:
        connection.connect()
    except BaseException:
        connection.close()
        raise
    opened: socket.socket = connection.sock
    return opened


def _tls_context(config: ClientConfig, certificate: bytes) -> ssl.SSLContext:
    context = create_urllib3_context(
        cert_reqs=ssl.CERT_REQUIRED if config.verify else ssl.CERT_NONE
    )
    # From Python 3.13 this would refuse the certificates of older clusters, which kubectl accepts.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    try:
        if config.authority:
            context.load_verify_locations(cadata=config.authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if certificate:
            with _as_file(certificate) as path:  # Python takes a key only from a file.
                context.load_cert_chain(path, password="")
    except (OSError, ValueError) as error:
        raise BadInput(
            f"A certificate or key for {config.server} cannot be used ({error}): "
            "check the kubeconfig's certificate-authority, client-certificate and client-key"
        ) from None
    return context


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """Yields a path to the content, in memory if possible: a pod may have no writable folder."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("certificate"), "wb", buffering=0) as file:
            file.write(content)
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            yield file.name
