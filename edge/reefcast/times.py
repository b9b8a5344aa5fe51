"""Times are UTC seconds since 1970. An `hour` is a count of whole hours since then."""

from datetime import UTC, datetime


def moment(utc_s: float) -> datetime:
    return datetime.fromtimestamp(round(utc_s), UTC)


def hour_moment(hour: int) -> datetime:
    return moment(hour * 3600)


def iso(utc_s: float) -> str:
    return moment(utc_s).strftime("%Y-%m-%dT%H:%M:%SZ")


def duration(seconds: float) -> str:
    """In words, as in `5 min`, `3 h` or `4 days`."""
    minutes = round(max(seconds, 0) / 60)
    if minutes < 90:
        return f"{minutes} min"
    return f"{round(minutes / 60)} h" if minutes < 48 * 60 else f"{round(minutes / 1440)} days"
