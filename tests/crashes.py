"""Oxygen crashes for the soak: where they fall among its faults, and what the phone heard of each."""

import re
from statistics import median

from support import START

HOURS = 2
LOOKS = (0, 0.5, 1, 1.5)  # hours into a crash at which the clock waits for the notice
SILENCE_LOOK = 5  # likewise, hours after the sonde is unplugged


class Crashes:
    def __init__(self, faults, outage, last_hour):
        """One at each fault, or just inside it, where that leaves eight hours since the last."""
        wanted = [hour + 2 * (kind != "kill") for hour, kind in faults if not kind.startswith(("mend", "broker"))]
        self.hours = []
        self._outage = outage
        for hour in sorted([*wanted, outage[0] + 5]):
            if hour >= max(self.hours, default=0) + 8 and hour < last_hour and not self._near_outage_edge(hour):
                self.hours.append(hour)
        mended = sorted(hour for hour, kind in faults if kind == "mend unplug")
        self.unplugged = list(zip(sorted(hour for hour, kind in faults if kind == "unplug"), mended))

    def _near_outage_edge(self, hour):
        return any(-5 < hour - edge < 2 for edge in self._outage)

    def into(self, water, now_s):
        """The synthetic water, kept above 2.6 mg/L except in a crash."""

        def crashing():
            hour = now_s() / 3600 - START
            crashed = any(0 <= hour - start < HOURS for start in self.hours)
            now = dict(water())
            mgl = 0.6 if crashed else max(now["do_mgl"], 2.6 + now["temperature"] / 100)
            return now | {"do_mgl": mgl, "do_percent": now["do_percent"] * mgl / now["do_mgl"]}

        return crashing

    def unseen(self, hour):
        return any(start <= hour + HOURS and hour <= end + 1 for start, end in self.unplugged)

    def in_outage(self, hour):
        return self._outage[0] <= hour <= self._outage[1]

    def late_minutes(self, hour, phone):
        alarms = (notice for notice in phone.titled("Oxygen below 2 mg/L, at") if notice.priority == "urgent")
        minutes = ((notice.at_s / 3600 - START - hour) * 60 for notice in alarms)
        return next((round(late) for late in minutes if 0 <= late < 60 * (HOURS + 2)), None)

    def is_silence_told(self, start, end, phone):
        alarms = (notice for notice in phone.titled("No usable reading") if notice.priority == "urgent")
        return any(start <= notice.at_s / 3600 - START <= end for notice in alarms)

    def summary(self, phone):
        seen = [hour for hour in self.hours if not self.unseen(hour)]
        live = [self.late_minutes(hour, phone) for hour in seen if not self.in_outage(hour)]
        told = [late for late in live if late is not None]
        unplugs = [(start, end) for start, end in self.unplugged if not self.in_outage(start)]
        lines = (re.search(r"below 2 mg/L:( \d+)?", notice.text) for notice in phone.titled("Missed"))
        return {
            "injected": len(self.hours),
            "with_the_sonde_unplugged": len(self.hours) - len(seen),
            "unplugs_with_the_broker_up": len(unplugs),
            "unplugs_told": sum(self.is_silence_told(start, end, phone) for start, end in unplugs),
            "with_the_broker_down": len(seen) - len(live),
            "in_catch_up_notices": sum(int(found[1] or 1) for found in lines if found),
            "others": len(live),
            "others_told": len(told),
            "minutes_late_median": median(told),
            "minutes_late_most": max(told),
            "told_within_3_minutes": sum(late <= 3 for late in told),
        }
