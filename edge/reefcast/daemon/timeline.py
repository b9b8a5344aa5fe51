"""Time on a board that boots with a plausible but stale clock. Pure functions of what the clocks say."""

from typing import Literal, NamedTuple, get_args

from msgspec import Struct

from reefcast.core.reading import Stamp
from reefcast.core.times import EARLIEST_TRUE_TIME_S, HOUR_S

Source = Literal["ntp", "gps", "rtc", "untrusted"]  # the best first
STEP_S = 900  # a smaller difference is drift, and is followed without correcting the record
_JITTER_S = 0.5  # a smaller one still comes from reading two clocks in turn


class ClockReading(NamedTuple):
    boot: str
    monotonic_s: float
    wall_s: float
    synchronised: bool

    @property
    def wall_offset_s(self) -> float:
        return self.wall_s - self.monotonic_s


class Timeline(Struct, frozen=True):
    """UTC as an offset from this boot's monotonic clock, so that only a trusted source can move it."""

    boot: str
    offset_s: float
    source: Source = "untrusted"

    def stamp(self, monotonic_s: float) -> Stamp:
        return Stamp(self.boot, monotonic_s, monotonic_s + self.offset_s, self.source != "untrusted")


class Step(NamedTuple):
    """A jump of the buoy's time."""

    size_s: float
    better_source: bool  # only then is the past known to have been wrong


def resume(saved: Timeline | None, clocks: ClockReading) -> Timeline:
    return saved if saved and saved.boot == clocks.boot else Timeline(clocks.boot, clocks.wall_offset_s)


def follow(
    timeline: Timeline, clocks: ClockReading, has_rtc: bool, gps_offset_s: float | None = None
) -> tuple[Timeline, Step | None]:
    """Take the best source there is. There is a step if the time jumped, or came to be trusted."""
    if clocks.synchronised:
        offered = Timeline(timeline.boot, clocks.wall_offset_s, "ntp")
    elif gps_offset_s is not None:
        offered = Timeline(timeline.boot, gps_offset_s, "gps")
    elif has_rtc and timeline.source in ("untrusted", "rtc") and clocks.wall_s > EARLIEST_TRUE_TIME_S:
        offered = Timeline(timeline.boot, clocks.wall_offset_s, "rtc")
    else:
        return timeline, None
    size_s = offered.offset_s - timeline.offset_s
    if timeline.source == "untrusted" or abs(size_s) > STEP_S:
        ranking = get_args(Source)
        return offered, Step(size_s, ranking.index(offered.source) < ranking.index(timeline.source))
    if abs(size_s) > _JITTER_S:
        return offered, None
    return Timeline(timeline.boot, timeline.offset_s, offered.source), None


def on_one_timeline(earlier: Stamp, later: Stamp) -> bool:
    """Whether the clock went without a step between two stamps of one boot."""
    moved_s = (later.utc_s - later.monotonic_s) - (earlier.utc_s - earlier.monotonic_s)
    return abs(moved_s) <= STEP_S and earlier.trusted == later.trusted


def hours_still_hold(closed_hour: int | None, boot: str, trusted: bool, now: Stamp, stepped: bool) -> bool:
    """At a start: whether the last hour closed, in that boot and with that trust, is on the present time's scale."""
    if (closed_hour or 0) > now.utc_s / HOUR_S + 1:
        return False
    if boot == now.boot:
        return not stepped
    return trusted and now.trusted
