"""The figures of docs/alerts.md, as Markdown: PYTHONPATH=tests python benchmarks/alerts.py STATIONS_FOLDER

Each station's accepted 15-minute values go through the buoy's checks and alerts, and the shore's choice of notices.
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from replay import accepted_record, alarm_spells, replayed, share_of_hypoxic_days, spells_of
from tables import markdown

from reefcast.alerts.rules import rules_from
from reefcast.core.records import recast
from reefcast.core.series import HourlySeries, as_readings
from reefcast.core.times import HOUR_S
from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.forecast.installed import GENERAL
from reefcast.forecast.model import Model
from reefcast.messages import AlertSet, WireAlert
from reefcast_shore.buoy import Arrival, Buoy
from reefcast_shore.notices import announcer
from reefcast_shore.notices.told import Told
from reefcast_shore.style import Style
from reefcast_trainer.evaluate.replay import Forecaster, Replay
from reefcast_trainer.files.record import Record
from reefcast_trainer.windows import windows_of

KINDS = ["hypoxia", "low_oxygen", "forecast", "ended", "silent", "stuck", "dry", "zero_oxygen"]


def risks_by_hour(record):
    """From the general model, which has no position here."""
    hourly = record[record.index.minute == 0]
    hours = np.array([int(time.timestamp()) // HOUR_S for time in hourly.index])
    readings = as_readings(HourlySeries(hours, hourly.reindex(columns=FORECAST_VARIABLES).to_numpy()))
    windows = windows_of(Record(readings, {}).cleaned().hourly, None)
    replay = Replay(rules_from([], [], []))
    for _ in replay.forecasts(Forecaster.of(Model(GENERAL)), windows):
        pass
    risks = {}
    for each in replay.risks:
        risks.setdefault(each.hour, {})[each.rule] = each.risk
    return risks


def kind_of(news):
    notice = news.words(Style())
    if notice.priority == "default":
        return "ended"
    name = notice.subjects[0].partition("/")[2]
    return "forecast" if name.endswith(":forecast") else name.partition(":")[0]


def by_default(folder):
    record = accepted_record(folder)
    risks = risks_by_hour(record)
    ashore = Buoy("buoy", 0)
    told = Told()
    counts = Counter()
    standing = {}
    for time, buoy in replayed(record, sample_minutes=60):
        now_s = time.timestamp()
        if time.minute == 0:
            buoy.lookout.judge_forecast(risks.get(int(now_s) // HOUR_S, {}), time.to_pydatetime())
        report = AlertSet(
            buoy="buoy",
            time_trusted=True,
            time=time.to_pydatetime(),
            series="",
            sequence=int(now_s),
            active=recast(list(buoy.alerts.active.values()), list[WireAlert]),
            thresholds=[],
            ended=[],
        )
        ashore.take(report, Arrival.LIVE, now_s)
        counts.update(map(kind_of, announcer.news(ashore, told, lambda *_: iter(()), now_s)))
        standing[time] = "hypoxia" in buoy.alerts.active
    years = len(record.index.floor("h").unique()) / 8766
    row = {"years": years, "days under 2": len(record.index[record.do_mgl < 2].normalize().unique())}
    row["alarmed, %"] = 100 * share_of_hypoxic_days(record, spells_of(standing))
    row["samples an hour"] = len(standing) / years / 8766
    return row | {kind: counts[kind] / years for kind in KINDS}


def every_15_minutes(folder):
    record = accepted_record(folder)
    spells = alarm_spells(record, sample_minutes=15)
    pauses = [start - end for (_, end), (start, _) in pairwise(spells)]
    return {
        "alarmed, %": 100 * share_of_hypoxic_days(record, spells),
        "alarms": len(spells),
        "raised again within an hour": sum(pause <= pd.Timedelta(hours=1) for pause in pauses),
        "most in a day": max(Counter(start.normalize() for start, _ in spells).values()),
    }


if __name__ == "__main__":
    stations = sorted(Path(sys.argv[1]).iterdir())
    with ProcessPoolExecutor(2) as pool:
        fast = pool.submit(every_15_minutes, Path(sys.argv[1], "apacpwq"))
        rows = dict(zip((station.name for station in stations), pool.map(by_default, stations)))
    print(f"apacpwq, sampled every 15 minutes: {fast.result()}\n")
    print(markdown(pd.DataFrame(rows).T.astype({"days under 2": int}).round(1)))
