"""Durations and times, as users give them and as the server does."""

import re
from datetime import datetime, timedelta

from .errors import Invalid

#: A number of seconds, a `timedelta`, or text such as `"250ms"` or `"1h 30m"`.
Duration = float | timedelta | str

_LONGEST = 100 * 365 * 86400
_UNITS = {
    name: length
    for names, length in [
        ("ms msec msecs millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 7 * 86400),
    ]
    for name in names.split()
}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)[\s,]*")
_FRACTION = re.compile(r"\.(\d+)")


def seconds(field: str, duration: Duration) -> float:
    """A duration's length. An error names `field`."""
    length = None
    if isinstance(duration, timedelta):
        length = duration.total_seconds()
    elif isinstance(duration, str):
        length = _parse_duration(duration.strip().lower())
    elif isinstance(duration, int | float):
        length = duration
    if length is None or not 0 <= length <= _LONGEST:
        raise Invalid(f'{field}: {duration!r} is not a duration of up to 100 years, such as 90 or "5m"')
    return length


def _parse_duration(text: str) -> float | None:
    if text.replace(".", "", 1).isdecimal():
        return float(text)
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit not in _UNITS for _, unit in parts):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in parts)


def time_text(field: str, time: datetime | str) -> str:
    """A time in RFC 3339. One without a zone is refused, since the server could only guess what it means."""
    try:
        parsed = parse_time(time) if isinstance(time, str) else time
        if isinstance(parsed, datetime) and parsed.utcoffset() is not None:
            return parsed.isoformat()
    except ValueError:
        pass
    raise Invalid(f"{field}: {time!r} is not a time with its zone, such as datetime.now(timezone.utc)")


def parse_time(text: str) -> datetime:
    """Reads RFC 3339. Python 3.10 takes no `Z`, and only six digits after the point."""
    text = _FRACTION.sub(lambda fraction: "." + fraction[1][:6].ljust(6, "0"), text)
    return datetime.fromisoformat(text.replace("Z", "+00:00"))
