"""Makes calls over HTTP."""

from __future__ import annotations

import asyncio
import ssl
import time
from typing import Any, TypeVar

import httpcore

from ._servers import Servers
from ._tries import NETWORK_ERRORS, Call, Tries
from .errors import DoggedlyError

T = TypeVar("T")


def _pool_settings(servers: Servers) -> dict[str, Any]:
    # The machine's certificates, or those in SSL_CERT_FILE. Loading them takes time, so only where they are needed.
    needs_tls = any(url.startswith("https:") for url in servers.urls())
    return {
        "ssl_context": ssl.create_default_context() if needs_tls else None,
        "max_connections": None,
        "max_keepalive_connections": 64,
        "keepalive_expiry": 20,  # Shorter than the server keeps an idle connection.
    }


class Transport:
    """Connections for any number of threads of one process."""

    def __init__(self, servers: Servers, patience: float) -> None:
        self._servers = servers
        self._patience = patience
        self._pool = httpcore.ConnectionPool(**_pool_settings(servers))

    def make(self, call: Call[T]) -> T:
        tries = Tries(self._servers, call, self._patience)
        while True:
            try:
                return tries.read(self._pool.request(**tries.next_request()))
            except (DoggedlyError, *NETWORK_ERRORS) as failure:
                time.sleep(tries.pause_after(failure))

    def close(self) -> None:
        self._pool.close()


class AsyncTransport:
    """Connections for one event loop."""

    def __init__(self, servers: Servers, patience: float) -> None:
        self._servers = servers
        self._patience = patience
        self._pool = httpcore.AsyncConnectionPool(**_pool_settings(servers))

    async def make(self, call: Call[T]) -> T:
        tries = Tries(self._servers, call, self._patience)
        while True:
            try:
                return tries.read(await self._pool.request(**tries.next_request()))
            except (DoggedlyError, *NETWORK_ERRORS) as failure:
                await asyncio.sleep(tries.pause_after(failure))

    async def close(self) -> None:
        await self._pool.aclose()
