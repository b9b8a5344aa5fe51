"""From the buoy's state to its messages."""

import shutil
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from reefcast.config import Config
from reefcast.core.arrays import Array
from reefcast.core.flags import MISSING
from reefcast.core.reading import Reading, Stamp, new_id
from reefcast.core.records import recast
from reefcast.core.series import HORIZON_HOURS, Window
from reefcast.core.times import DAY_S, hour_moment, moment
from reefcast.core.variables import FORECAST_VARIABLES, FORECASTING, VARIABLES, present
from reefcast.daemon.host import describe_system
from reefcast.daemon.saved_state import SavedState
from reefcast.daemon.timeline import Source
from reefcast.daemon.weather import AtHand
from reefcast.forecast.installed import installed_label
from reefcast.forecast.outlook import Extreme
from reefcast.forecast.prediction import HIGH, LOW
from reefcast.messages import (
    AlertSet,
    Configuration,
    Forecast,
    Health,
    History,
    Observation,
    Sensor,
    VariableForecast,
    WireAlert,
    WireEndedAlert,
    WireExtreme,
    WireHeatStress,
    WireRisk,
    WireValue,
    thresholds_of,
)
from reefcast.pipeline import IssuedForecast, Pipeline
from reefcast.store.store import Outgoing, Store
from reefcast.uplink.home_assistant import discovery


class RemoteState(NamedTuple):
    """What `health` says of the downlink."""

    configuration: Configuration | None = None  # None for a virtual buoy, which has no file
    takes_commands: bool = False
    refusals: Mapping[str, int] = {}


class Closing(NamedTuple):
    """All that an hour's forecast is made from. The arrays are (hour, variable)."""

    window: Window
    flags: Array
    weeks: Array  # which end with the window
    weather: AtHand


class Reporter:
    """Each message takes the next number in the buoy's order."""

    def __init__(self, config: Config, pipeline: Pipeline, state: SavedState, store: Store, sleeps: bool) -> None:
        self._config = config
        self._pipeline = pipeline
        self._state = state
        self._store = store
        self._sleeps = sleeps
        self._run_id = new_id()[:8]
        self._discovered: tuple[dict[str, str], float] | None = None  # the units that Home Assistant got, and the day

    def observation(self, reading: Reading) -> Observation:
        return Observation.of(reading, self._config.buoy, self._state.alerts.next_sequence(reading.stamp.utc_s))

    def forecast(self, issued: IssuedForecast, model: str, closing: Closing, now: Stamp) -> Forecast:
        window, flags, _, weather = closing
        is_unused = weather.values is not None and issued.weather_shares is None
        return Forecast(
            buoy=self._config.buoy,
            time_trusted=now.trusted,
            issued_at=hour_moment(window.hour),
            valid_at=[hour_moment(window.hour + lead) for lead in range(1, HORIZON_HOURS + 1)],
            model=model,
            variables=_variables(issued, window.hour),
            history=_history(window.values, flags),
            risks=recast(issued.risks, dict[str, WireRisk]),
            weather="unused" if is_unused else weather.source,
            sequence=self._state.alerts.next_sequence(now.utc_s),
        )

    def alert_set(self, now: Stamp) -> AlertSet:
        alerts = self._state.alerts
        return AlertSet(
            buoy=self._config.buoy,
            time_trusted=now.trusted,
            time=moment(now.utc_s),
            series=alerts.series,
            sequence=alerts.next_sequence(now.utc_s),
            active=self._active(),
            thresholds=thresholds_of(self._pipeline.lookout.rules),
            ended=recast(alerts.recently_ended(moment(now.utc_s)), list[WireEndedAlert]),
        )

    def health(
        self,
        now: Stamp,
        clock: Source,
        errors: Mapping[str, str | None],
        uplink_error: str | None,
        visit: str | None,
        remote: RemoteState,
    ) -> Health:
        """`errors` are by instrument."""
        state = self._state
        battery = self._pipeline.recent.latest.get("battery")
        stress = self._pipeline.heat_stress(now)
        days_since_service = None
        if state.serviced_s and now.trusted:
            days_since_service = round((now.utc_s - state.serviced_s) / DAY_S, 1)
        return Health(
            buoy=self._config.buoy,
            time=moment(now.utc_s),
            time_trusted=now.trusted,
            clock=clock,
            sensors=self._sensors(now, errors),
            battery_v=battery.good if battery else None,
            alerts=list(state.alerts.active),
            model=state.model,
            model_warnings=state.warnings,
            skill=self._pipeline.calibrators.of(state.model).skill.ratios() if state.model else {},
            outlook=state.ranges,
            coral=recast(stress, WireHeatStress) if stress else None,
            backlog=self._store.backlog(),
            drops=dict(+self._store.drops),
            uplink_error=uplink_error,
            store_error=self._store.database.error,
            disk_free_mb=shutil.disk_usage(self._config.state_folder).free >> 20,
            in_service=visit is not None,
            visit=visit,
            days_since_service=days_since_service,
            system=describe_system(),
            active=self._active(),
            series=state.alerts.series,
            sequence=state.alerts.next_sequence(now.utc_s),
            run=self._run_id,
            installed_model=installed_label(self._config.state_folder),
            configuration=remote.configuration,
            takes_commands=remote.takes_commands,
            refused_commands=dict(remote.refusals),
        )

    def discovery(self, health: Health, now: Stamp) -> list[Outgoing]:
        """Home Assistant's, when the channels change; and daily, for a broker that has lost its retained messages."""
        units = {name: sensor.latest.unit for name, sensor in health.sensors.items() if sensor.latest}
        discovered = units, now.utc_s // DAY_S
        if not self._config.home_assistant or discovered == self._discovered:
            return []
        self._discovered = discovered
        return [discovery(self._config.buoy, units, self._sleeps)]

    def _active(self) -> list[WireAlert]:
        return recast(list(self._state.alerts.active.values()), list[WireAlert])

    def _sensors(self, now: Stamp, errors: Mapping[str, str | None]) -> dict[str, Sensor]:
        """By channel; an instrument that has none, such as a GPS, goes by its own name."""
        recent = self._pipeline.recent
        problems = {}
        for instrument in self._config.instrument:
            for name in [channel.name for channel in instrument.channels] or [instrument.name]:
                problems[name] = errors.get(instrument.name)
        derived = [name for name, value in recent.latest.items() if value.derived and self._is_still_derived(name)]
        sensors = {}
        for name in [*problems, *derived]:
            latest = WireValue.of(recent.latest[name]) if name in recent.latest else None
            age_s = round(now.utc_s - recent.last_good[name].utc_s) if name in recent.last_good else None
            sensors[name] = Sensor(latest, age_s, problems.get(name))
        return sensors

    def _is_still_derived(self, name: str) -> bool:
        """The recent readings may be from before a change of the configuration."""
        return name in self._pipeline.layout.channel_names


def _variables(issued: IssuedForecast, hour: int) -> dict[str, VariableForecast]:
    outlook = issued.outlook
    prediction = outlook.prediction
    curves = np.array([prediction.value, *prediction.band()], float)
    variables = {}
    for slot in present(prediction.value):
        name = FORECAST_VARIABLES[slot]
        value, lower, upper = curves[..., slot].round(FORECASTING[name].sent_decimals).tolist()
        variables[name] = VariableForecast(
            VARIABLES[name].unit,
            value,
            lower,
            upper,
            low=_extreme(outlook.prospect(LOW, slot).extreme, hour),
            high=_extreme(outlook.prospect(HIGH, slot).extreme, hour),
            naive_share=_share(outlook.naive_shares[slot]),
            weather_share=0 if issued.weather_shares is None else _share(issued.weather_shares[slot]),
        )
    return variables


def _share(share: float) -> float:
    return round(float(share), 2) or 0  # msgspec leaves out only the very object that is the default


def _extreme(extreme: Extreme, hour: int) -> WireExtreme:
    lower, upper = sorted([extreme.worst_case, extreme.best_case])
    return WireExtreme(extreme.likely, lower, upper, hour_moment(hour + extreme.lead), extreme.give_or_take_h)


def _history(values: Array, flags: Array) -> dict[str, History]:
    history = {}
    for slot, name in enumerate(FORECAST_VARIABLES):
        if (flags[:, slot] != MISSING).any():
            hourly = [None if np.isnan(value) else value for value in values[:, slot].tolist()]
            history[name] = History(VARIABLES[name].unit, hourly, flags[:, slot].tolist())
    return history
