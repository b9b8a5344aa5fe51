"""Real 15-minute records through the buoy's checks and alert code, with no port, disk or broker."""

import numpy as np
import pandas as pd

from reefcast.alerts.rules import rules_from
from reefcast.core.reading import Measurement, Reading, Stamp
from reefcast.daemon.schedule import LOW_OXYGEN_PERIOD_S
from reefcast.forecast.bands import Calibrators
from reefcast.pipeline import Pipeline, PipelineState
from reefcast.quality.assess import assess
from reefcast.quality.layout import Layout
from reefcast.sensors.line import Line

_COLUMNS = {"temp": "temperature", "sal": "salinity", "do_pct": "do_percent", "do_mgl": "do_mgl", "ph": "ph"}


class AlertReplay:
    def __init__(self, sonde, rules, period_s):
        self.sonde = sonde
        layout = Layout({sonde.name: sonde.layout()})
        self.pipeline = Pipeline(layout, rules, period_s, PipelineState(), Calibrators())
        self.alerts = self.pipeline.state.alerts
        self.lookout = self.pipeline.lookout

    def sample(self, utc_s, water):
        """A record has no second samples, so the value is taken to repeat."""
        measurements = {channel.name: Measurement(water.get(channel.name, np.nan)) for channel in self.sonde.channels}
        for is_second_sample in (False, True):
            values = assess(self.pipeline.layout, self.sonde.name, measurements, utc_s, self.pipeline.recent)
            reading = Reading("", Stamp("", utc_s, utc_s, True), self.sonde.name, values)
            if not self.pipeline.take_reading(reading, is_second_sample):
                break


def accepted_record(folder):
    """A NERRS station's values that its own flags accept, by its own time stamps."""
    files = (pd.read_csv(path, dtype=str, encoding="latin-1") for path in sorted(folder.glob("*.gz")))
    rows = pd.concat(table.rename(columns=str.lower) for table in files)
    rows.index = pd.to_datetime(rows.datetimestamp, utc=True)
    rows = rows[~rows.index.duplicated()].sort_index()
    columns = _COLUMNS | {max(("depth", "level"), key=lambda name: rows[name].count()): "tide"}
    accepted = {
        variable: rows[name].astype(float).mask(rows[f"f_{name}"].str.contains("<-", na=False))
        for name, variable in columns.items()
    }
    return pd.DataFrame(accepted).replace(-99, np.nan).dropna(how="all")


def replayed(record, sample_minutes):
    """Yields the time and the buoy after each sample. Low oxygen speeds up the sampling, as by default."""
    sonde = Line(port="", columns=list(record), fixed_to_bed=True)
    buoy = AlertReplay(sonde, rules_from([], [], []), 60 * sample_minutes)
    for time, water in zip(record.index, record.to_dict("records")):
        period_s = LOW_OXYGEN_PERIOD_S if buoy.lookout.oxygen_is_low() else 60 * sample_minutes
        if time.timestamp() % period_s == 0:
            buoy.sample(time.timestamp(), water)
            yield time, buoy


def spells_of(states):
    """Starts and ends, from times and whether the alarm then stood."""
    standing = pd.Series(states)
    changes = standing.index[standing != standing.shift(fill_value=False)]
    return list(zip(changes[::2], [*changes[1::2], standing.index[-1]]))


def alarm_spells(record, sample_minutes):
    return spells_of({time: "hypoxia" in buoy.alerts.active for time, buoy in replayed(record, sample_minutes)})


def share_of_hypoxic_days(record, spells):
    """Of the days with a value under 2 mg/L, those on which the alarm stood."""
    days = record.index[record.do_mgl < 2].normalize().unique()
    alarmed = {day for start, end in spells for day in pd.date_range(start.normalize(), end - pd.Timedelta(seconds=1))}
    return np.mean([day in alarmed for day in days]) if len(days) else np.nan
