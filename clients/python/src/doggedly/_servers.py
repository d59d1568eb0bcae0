"""Which server gets the next request, and with which token."""

import os
from collections.abc import Sequence
from urllib.parse import urlsplit

from .errors import Invalid

DEFAULT_URL = "http://127.0.0.1:7733"

#: One URL; or those of a cluster's nodes, as a list or with commas between.
Urls = str | Sequence[str]


class Servers:
    """A client stays with one server until that fails.

    The variables are read for each request. So a client that a module makes at its import follows a test's server.
    """

    def __init__(self, url: Urls | None, token: str | None) -> None:
        self._given_url = url if url is None or isinstance(url, str) else ",".join(url)
        self._given_token = token
        self._text: str | None = None
        self._urls: list[str] = []
        self._current = 0
        #: Whether any request has had a connection. Until then, a URL is more likely wrong than a server restarting.
        self.was_reached = False
        #: Whether Doggedly itself has answered. From then on, a page from anything else is most likely a proxy's.
        self.has_answered = False
        self.urls()

    def urls(self) -> list[str]:
        text = self._given_url or os.environ.get("DOGGEDLY_SERVER") or DEFAULT_URL
        if text != self._text:
            self._urls = [_checked(url.strip()) for url in text.split(",")]
            self._text = text
            self.was_reached = False
            self.has_answered = False
        return self._urls

    def current(self) -> str:
        urls = self.urls()
        return urls[self._current % len(urls)]

    def leave(self, failed: str) -> None:
        """Moves on from a server that has failed, unless another request has done so already."""
        if self.current() == failed:
            self._current += 1

    def headers(self) -> list[tuple[str, str]]:
        headers = [("content-type", "application/json"), ("user-agent", "doggedly-python")]
        token = (self._given_token or os.environ.get("DOGGEDLY_TOKEN") or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise Invalid("token: it has a character that is not printable ASCII")
        if token:
            headers.append(("authorization", f"Bearer {token}"))
        return headers


def _checked(url: str) -> str:
    if "://" not in url:
        url = f"http://{url}"
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc:
            return url.rstrip("/")
    except ValueError:
        pass
    # The URL itself is left out, since it may have a password.
    raise Invalid(f"url: the server's URL must be like {DEFAULT_URL}, with any token given apart")
