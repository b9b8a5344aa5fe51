"""Telling of silence: of one buoy, of many at once, or of the broker. No I/O."""

import math
from collections.abc import Iterable, Mapping
from functools import partial

from reefcast.core.times import HOUR_S
from reefcast_shore.buoy import Buoy
from reefcast_shore.notices import fleet_words
from reefcast_shore.notices.notice import FleetNews, News
from reefcast_shore.notices.told import Told

_BROKER_PATIENCE_S = 5 * 60  # a restart of the broker or the router wakes nobody
_RETURN_PATIENCE_S = 1.25 * HOUR_S  # after an outage, a buoy that sleeps needs its next wake to be heard
_MAX_SINGLES_AN_HOUR = 5
_GROUP_INTERVAL_S = HOUR_S / 2


class _Crowd:
    """Many buoys falling silent within an hour have one cause, and are told together."""

    def __init__(self) -> None:
        self._singles_s: list[float] = []
        self._group_s = -math.inf

    def groups(self, buoys: list[Buoy], now_s: float) -> list[list[Buoy]]:
        """Those to tell of now, a list to a notice. The rest are offered again later."""
        self._singles_s = [told_s for told_s in self._singles_s if now_s - told_s < HOUR_S]
        since_group_s = abs(now_s - self._group_s)
        if len(self._singles_s) + len(buoys) <= _MAX_SINGLES_AN_HOUR and since_group_s >= HOUR_S:
            self._singles_s += [now_s] * len(buoys)
            return [[buoy] for buoy in buoys]
        if not buoys or since_group_s < _GROUP_INTERVAL_S:
            return []
        self._group_s = now_s
        return [buoys]


class SilenceWatch:
    def __init__(self, now_s: float) -> None:
        self._connected_s = now_s
        self._outage_told = False
        self._patient_until_s = -math.inf
        self._falling_silent = _Crowd()
        self._returning = _Crowd()

    def check_broker(self, error: str | None, now_s: float) -> list[News]:
        return self._while_disconnected(error, now_s) if error else self._while_connected(now_s)

    def _while_disconnected(self, cause: str, now_s: float) -> list[News]:
        """No buoy is called silent meanwhile, since none could be heard."""
        if self._outage_told or now_s - self._connected_s < _BROKER_PATIENCE_S:
            return []
        self._outage_told = True
        return [News(["alarm"], partial(fleet_words.broker_lost, self._connected_s, cause))]

    def _while_connected(self, now_s: float) -> list[News]:
        self._connected_s = now_s
        if not self._outage_told:
            return []
        self._outage_told = False
        self.allow_time_to_return(now_s)
        return [News(["alarm"], partial(fleet_words.broker_back, now_s))]

    def allow_time_to_return(self, now_s: float) -> None:
        self._patient_until_s = now_s + _RETURN_PATIENCE_S

    def check_buoys(self, buoys: Iterable[Buoy], told: Mapping[str, Told], now_s: float) -> list[FleetNews]:
        lost = []
        back = []
        for buoy in buoys:
            if buoy.silent(now_s) and not told[buoy.name].silent and now_s >= self._patient_until_s:
                lost.append(buoy)
            elif told[buoy.name].silent and buoy.heard_s and not buoy.silent(now_s):
                back.append(buoy)
        found = []
        for crowd, changed, words in (
            (self._falling_silent, lost, fleet_words.silent),
            (self._returning, back, fleet_words.heard_again),
        ):
            for group in crowd.groups(changed, now_s):
                heard_s = {buoy.name: buoy.heard_s or buoy.first_seen_s for buoy in group}
                found.append(FleetNews("alarm", partial(words, heard_s), list(heard_s)))
                for buoy in group:
                    told[buoy.name].silent = buoy.silent(now_s)
        return found
