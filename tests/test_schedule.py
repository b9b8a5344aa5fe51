"""Scheduling and clock correction, as tables."""

import pytest

from reefcast.core.reading import Stamp
from reefcast.daemon import schedule, timeline
from reefcast.daemon.timeline import ClockReading, Step, Timeline

TOP_S = 1_800_000_000  # the top of an hour, in 2027
HOUR = TOP_S // 3600


@pytest.mark.parametrize(
    ("past_top_s", "period_s", "wait_s"),
    [(0, 3600, 3600), (10, 3600, 3590), (10, 900, 890), (-5, 900, 5), (-0.5, 900, 900.5), (2699, 900, 901)],
)
def test_the_next_slot_is_the_next_multiple_but_an_early_wake_is_not_taken_twice(past_top_s, period_s, wait_s):
    assert schedule.until_next_slot_s(TOP_S + past_top_s, period_s) == pytest.approx(wait_s, abs=0.1)


@pytest.mark.parametrize(
    ("now", "next_sample", "last_good", "sampling", "closes"),
    [  # minutes past the hour
        (1, 60, [-60], False, True),  # no later reading could count
        (1, 60, [1], True, False),  # an instrument has yet to answer
        (31, 60, [1], True, True),  # but it is not waited for after half past
        (1, 15, [1, 1], False, True),
        (1, 15, [1, -15], False, True),  # a tie goes to the earlier
        (1, 15, [1, -30], False, False),
        (16, 30, [16, -30], False, True),
        (16, 30, [16, -45], False, False),
    ],
)
def test_an_hour_closes_once_no_nearer_reading_can_come(now, next_sample, last_good, sampling, closes):
    last_good_s = [TOP_S + 60 * minute for minute in last_good]
    hour = schedule.hour_to_close(TOP_S + 60 * now, TOP_S + 60 * next_sample, last_good_s, sampling)
    assert hour == (HOUR if closes else None)


@pytest.mark.parametrize(("minute", "period_s", "hour"), [(-2, 3600, 0), (29, 3600, 0), (-10, 900, -1), (-2, 900, 0)])
def test_a_timer_that_wakes_the_buoy_early_counts_for_the_coming_hour(minute, period_s, hour):
    assert schedule.hour_of_wake(TOP_S + 60 * minute, period_s) == HOUR + hour


@pytest.mark.parametrize(
    ("source", "wall_ahead_s", "synchronised", "has_rtc", "gps_ahead_s", "expected"),
    [  # expected: the source, how far the buoy's time moves, and the step
        ("untrusted", 5000, False, False, None, ("untrusted", 0, None)),
        ("untrusted", 5000, True, False, None, ("ntp", 5000, Step(5000, True))),
        ("untrusted", 0, True, False, None, ("ntp", 0, Step(0, True))),
        ("untrusted", 0, False, True, None, ("rtc", 0, Step(0, True))),
        ("untrusted", -TOP_S, False, True, None, ("untrusted", 0, None)),  # a flat battery says 1970
        ("untrusted", 0, False, True, 7000, ("gps", 7000, Step(7000, True))),
        ("ntp", 0.2, True, False, None, ("ntp", 0, None)),  # jitter
        ("ntp", 30, True, False, 7000, ("ntp", 30, None)),  # drift
        ("ntp", 5000, False, True, None, ("ntp", 0, None)),  # someone set the clock
        ("ntp", 0, False, False, -5000, ("gps", -5000, Step(-5000, False))),
        ("rtc", -5000, True, True, None, ("ntp", -5000, Step(-5000, True))),
        ("rtc", 5000, False, True, None, ("rtc", 5000, Step(5000, False))),
    ],
)
def test_the_time_follows_the_best_source(source, wall_ahead_s, synchronised, has_rtc, gps_ahead_s, expected):
    clocks = ClockReading("boot", 100, 100 + TOP_S + wall_ahead_s, synchronised)
    gps_offset_s = None if gps_ahead_s is None else TOP_S + gps_ahead_s
    followed, step = timeline.follow(Timeline("boot", TOP_S, source), clocks, has_rtc, gps_offset_s)
    assert (followed.source, followed.offset_s - TOP_S, step) == expected


@pytest.mark.parametrize(
    ("closed_hour", "boot", "was_trusted", "is_trusted", "stepped", "holds"),
    [
        (HOUR, "this", False, False, False, True),
        (HOUR, "this", False, True, True, False),
        (HOUR, "other", True, True, True, True),
        (HOUR, "other", True, False, False, False),
        (HOUR, "other", False, True, True, False),
        (HOUR + 2, "other", True, True, False, False),  # closed in what is now the future
    ],
)
def test_closed_hours_outlast_a_restart_only_on_one_time_scale(
    closed_hour, boot, was_trusted, is_trusted, stepped, holds
):
    now = Stamp("this", 100, TOP_S, is_trusted)
    assert timeline.hours_still_hold(closed_hour, boot, was_trusted, now, stepped) == holds
