"""The server's rules for a message's fields.

They are checked here too, because a row of the outbox that broke one would be found only after its transaction.
"""

import re
from collections.abc import Mapping

from .errors import Invalid

_QUEUE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_NOT_IN_A_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_LABEL_BYTES = 256
_HEADERS = 32
_HEADER_BYTES = 8 << 10


def queue_name(name: str) -> str:
    if not isinstance(name, str) or not _QUEUE_NAME.fullmatch(name):
        raise Invalid(
            f"queue: {name!r} is not a queue name, which is 1 to 128 of A-Z a-z 0-9 . _ - "
            "and starts with a letter or a digit"
        )
    return name


def label(field: str, text: str) -> str:
    if not isinstance(text, str):
        raise Invalid(f"{field}: {text!r} is not text; give str() of it")
    if len(text.encode(errors="replace")) > _LABEL_BYTES:
        raise Invalid(f"{field}: it is longer than the limit of {_LABEL_BYTES} bytes")
    if _CONTROL.search(text):
        raise Invalid(f"{field}: {text!r} has a control character")
    return text


def whole_number(field: str, number: object, lowest: int, highest: int) -> int:
    if isinstance(number, bool) or not isinstance(number, int) or not lowest <= number <= highest:
        raise Invalid(f"{field}: {number!r} is not a whole number between {lowest} and {highest}")
    return number


def headers(given: Mapping[str, str]) -> dict[str, str]:
    size = 0
    for name, value in given.items():
        if not isinstance(name, str) or not _HEADER_NAME.fullmatch(name):
            raise Invalid(f"headers: {name!r} is not the name of an HTTP header")
        if not isinstance(value, str) or _NOT_IN_A_HEADER.search(value):
            raise Invalid(f"headers.{name}: it is not text on one line")
        size += len(name) + len(value.encode(errors="replace"))
    if len(given) > _HEADERS or size > _HEADER_BYTES:
        raise Invalid(f"headers: {len(given)} with {size} bytes is past the limit of {_HEADERS} with {_HEADER_BYTES}")
    return dict(given)
