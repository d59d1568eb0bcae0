"""Users' values as JSON."""

import json

from .errors import Invalid, TooLarge

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def encode(field: str, value: object, limit: int | None = None) -> bytes:
    """`value` in JSON. An error names `field`."""
    try:
        encoded = _ENCODER.encode(value).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise Invalid(f"{field}: it can't be JSON: {error}") from None
    if limit is not None and len(encoded) > limit:
        raise TooLarge(
            f"{field}: {len(encoded)} bytes of JSON is more than the limit of {limit // 1024} KiB; "
            "store it elsewhere, and give a reference"
        )
    return encoded


def with_field(json_object: bytes, name: str, value: bytes) -> bytes:
    """Adds a value that is JSON already to an object."""
    separator = b"" if json_object == b"{}" else b","
    return b'%s%s"%s":%s}' % (json_object[:-1], separator, name.encode(), value)


def array(values: list[bytes]) -> bytes:
    """The list of values that are JSON already."""
    return b"[%s]" % b",".join(values)
