"""The fixtures that pytest finds once this package is installed."""

from collections.abc import Iterator

import pytest

from . import testing


@pytest.fixture
def doggedly_sent() -> Iterator[list[testing.Recorded]]:
    """The messages that the test sends, with no server."""
    with testing.record() as sent:
        yield sent


@pytest.fixture
def doggedly_config() -> str:
    """The text of the config file of `doggedly_server`. Define a fixture of this name to change it."""
    return ""


@pytest.fixture
def doggedly_server(doggedly_config: str, monkeypatch: pytest.MonkeyPatch) -> Iterator[testing.Server]:
    """A new, empty server. Every client and worker that was given no URL uses it during the test."""
    with testing.Server(doggedly_config) as server:
        monkeypatch.setenv("DOGGEDLY_SERVER", server.url)
        monkeypatch.delenv("DOGGEDLY_TOKEN", raising=False)
        yield server
