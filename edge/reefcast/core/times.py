"""Times are UTC seconds since 1970. An `hour` is a count of whole hours since then."""

from datetime import UTC, datetime

HOUR_S = 3600
HALF_HOUR_S = HOUR_S // 2
DAY_S = 24 * HOUR_S
# Before reefcast existed. A clock that says less has a flat battery, or is a GPS that is 1024 weeks behind.
EARLIEST_TRUE_TIME_S = datetime(2026, 1, 1, tzinfo=UTC).timestamp()


def moment(utc_s: float) -> datetime:
    return datetime.fromtimestamp(round(utc_s), UTC)


def hour_moment(hour: int) -> datetime:
    return moment(hour * HOUR_S)


def iso(utc_s: float) -> str:
    return moment(utc_s).strftime("%Y-%m-%dT%H:%M:%SZ")


def duration(seconds: float) -> str:
    """In words, as in `5 min`, `3 h` or `4 days`."""
    minutes = round(max(seconds, 0) / 60)
    if minutes < 90:
        return f"{minutes} min"
    return f"{round(minutes / 60)} h" if minutes < 48 * 60 else f"{round(seconds / DAY_S)} days"
