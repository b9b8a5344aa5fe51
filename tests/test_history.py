"""What the shore keeps, and gives back. The water is synthetic."""

import json
import sqlite3
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from farm import START_S
from hypothesis import given
from hypothesis import strategies as st
from old_archive import write_archive
from support import START, Subscriber, eventually, free_port, get, reefcast

from reefcast.alerts.rules import shipped_rules
from reefcast.core.variables import DO_MGL, FORECAST_VARIABLES, TEMPERATURE
from reefcast.messages import thresholds_of
from reefcast_shore import desk
from reefcast_shore.style import Style


def charts(farm, start_s, end_s, query=""):
    return get(farm.address, f"/api/buoy/north/charts?from={start_s:.0f}&to={end_s:.0f}&{query}")


def with_history(farm, days, **settings):
    farm.stop_watch()
    times_s, values = write_archive(farm.folder / "shore", "north", START, days)
    farm.start_watch(**settings)
    return pd.DataFrame(values, pd.to_datetime(times_s, unit="s", utc=True), FORECAST_VARIABLES)


def export(farm, name, *options):
    (farm.folder / "watch.toml").write_text('state = "shore"')
    reefcast("watch", "--config", "watch.toml", "--export", "north", "--out", name, *options, cwd=farm.folder)
    return pd.read_csv(farm.folder / name)


def test_every_zoom_keeps_the_true_lows_and_highs_and_what_was_forecast(farm):
    water = with_history(farm, days=140).tz_convert("America/New_York")  # across a change of the clocks
    for first, last, cell in [("03-01", "07-08", "D"), ("06-01", "06-30", "h"), ("03-07", "03-09", "15min")]:
        period = water[f"2026-{first}" : f"2026-{last}"]
        view = charts(farm, period.index[0].timestamp(), period.index[-1].timestamp() + 900, "zone=America/New_York")
        oxygen = view["charts"][0]
        cells = pd.DataFrame({"low": oxygen["low"], "high": oxygen["high"] or oxygen["low"]}, view["times_s"]).dropna()
        expected = period.do_mgl.resample(cell).agg(["min", "max"])
        assert cells.index.tolist() == [each.timestamp() for each in expected.index]
        np.testing.assert_allclose(cells, expected, atol=0.0051)
        assert abs(oxygen["extremes"][0]["at_s"] - period.do_mgl.idxmin().timestamp()) < 3600
        on_the_hour = period.do_mgl[period.index.minute == 0]
        forecast = on_the_hour.shift(-1).resample("D").min()[:-1] if cell == "D" else on_the_hour
        drawn = np.array(oxygen["foreseen"][0], float)[: len(forecast)]
        assert np.nanmedian(abs(drawn - forecast - 0.5)) < 0.006 and np.isnan(drawn).mean() < 0.03


def test_a_late_reading_and_a_corrected_time_change_days_that_were_already_summed_up(farm):
    with_history(farm, days=3)

    def lowest():
        return charts(farm, START_S - 90 * 86400, START_S)["charts"][0]["extremes"][0]

    with closing(sqlite3.connect(farm.folder / "shore/watch.db")) as database:
        eventually(lambda: not database.execute("SELECT * FROM days WHERE summary IS NULL").fetchall())
    late = {"buoy": "north", "time_trusted": True, "reading_id": "late", "instrument": "sonde"}
    late["values"] = {"do_mgl": {"value": 0.4, "unit": "mg/L", "flag": 1}}
    with Subscriber(farm.broker.port) as buoy:
        for revision, days_ago in enumerate([2, 1]):
            taken = pd.Timestamp(START_S - days_ago * 86400, unit="s", tz="UTC").isoformat()
            buoy.client.publish("reefcast/north/observation", json.dumps(late | {"revision": revision, "time": taken}))
            eventually(lambda days_ago=days_ago: lowest() == {"text": "0.4 mg/L", "at_s": START_S - days_ago * 86400})


def test_alerts_visits_and_silences_are_kept_even_from_a_backlog(farm):
    farm.water = lambda minute: {"do_mgl": 0.7 if minute == 90 else 1.5} if 60 <= minute < 180 else {}
    farm.run(1)
    farm.configure(port=free_port())
    farm.run(5)
    reefcast("service", "start", "--config", farm.config_file)
    farm.run(2)
    reefcast("service", "end", "--config", farm.config_file)
    farm.run(1)
    eventually(lambda: farm.told("buoy silent"))
    farm.configure()
    farm.run(1)
    farm.pass_minutes(24 * 60)

    def spells():
        rows = get(farm.address, "/api/buoy/north/alerts.csv")
        hours = {
            key: [(pd.Timestamp(row[key]).timestamp() - START_S) / 3600 for row in rows] for key in ("since", "until")
        }
        return {row["name"]: (since, until, row["worst"]) for row, since, until in zip(rows, *hours.values())}

    eventually(lambda: spells().get("service") == (6, 7, ""))
    assert spells()["hypoxia"] == (1, 4.25, "0.7") and spells()["silence"][1] == 9
    view = charts(farm, START_S, START_S + 86400)
    assert view["marks"]["alarm"] == [[START_S + 3600, START_S + 4.25 * 3600]]
    assert [each["until_s"] for each in view["happenings"] if each["kind"] == "silent"] == [None, START_S + 9 * 3600]


def test_a_silence_keeps_its_own_hours_when_watch_hears_of_its_end_late(farm):
    farm.run(2)
    farm.pass_minutes(300)
    farm.stop_watch()
    farm.run(6)
    farm.start_watch()
    (silence,) = eventually(lambda: charts(farm, START_S, START_S + 86400)["marks"].get("silent"))
    assert silence == [START_S + 3600, START_S + 7 * 3600]


def test_an_alert_keeps_its_age_when_a_reboot_moves_an_unset_clock(farm):
    farm.reboot(clock_error_s=-40 * 86400)
    farm.water = lambda minute: {"do_mgl": 1.0}
    farm.run(1)
    eventually(lambda: farm.card()["alerts"][0].get("since_s"))
    farm.reboot(clock_error_s=-3 * 86400)
    farm.run(1)
    assert farm.card()["alerts"][0]["since_s"] == pytest.approx(START_S, abs=1000)


def test_a_shore_that_learns_the_time_late_calls_nobody_silent_or_overdue(farm, monkeypatch):
    farm.run(1)
    stepped_s = desk._wall_offset_s() + 60 * 86400
    with farm._subscriber.desk._lock:
        monkeypatch.setattr(desk, "_wall_offset_s", lambda: stepped_s)
        farm.clock.true_s += 60 * 86400
    farm.run(2)
    time.sleep(2.5)  # by when the housekeeper has looked for chores
    assert farm.phone.notices == [] and get(farm.address, "/api/buoy/north/alerts.csv") == []


def test_a_damaged_reading_costs_only_itself(farm):
    water = with_history(farm, days=3)
    with closing(sqlite3.connect(farm.folder / "shore/watch.db")) as database, database:
        database.execute("UPDATE observations SET payload = substr(payload, 1, 20) WHERE rowid = 100")
    assert len(farm.kept()) == len(water) - 1 and charts(farm, START_S - 90 * 86400, START_S)["charts"]


def test_an_export_has_every_channel_and_train_takes_none_for_what_it_resembles(farm):
    extras = (
        '"depth", "battery", "temp_2m", { name = "wind_speed", unit = "kn" }, { name = "air_temperature", unit = "F" }'
    )
    farm.configure(f'"temperature", "salinity", "do_mgl", {extras}')
    farm.water = lambda minute: (
        {"battery": 12.6, "temp_2m": 4, "wind_speed": 10, "air_temperature": 68}
        | ({"salinity": 99} if minute == 60 else {})
    )
    farm.run(3)
    hourly = export(farm, "hourly.csv")
    first = hourly.iloc[0]
    assert (first.battery, first.air_temperature, first["depth (m, extra)"]) == (12.6, 20, 1.5)
    assert first.wind_speed == pytest.approx(5.14444) and hourly.salinity.isna().tolist() == [False, True, False]
    reefcast("clean", "hourly.csv", "--out", "clean.csv", cwd=farm.folder)
    cleaned = pd.read_csv(farm.folder / "clean.csv")
    assert "tide" not in cleaned and cleaned.temperature.tolist() == hourly.temperature.tolist()

    reefcast("export", "--config", farm.config_file, "--raw", "--out", farm.folder / "own.csv")
    own, ashore = pd.read_csv(farm.folder / "own.csv"), export(farm, "raw.csv", "--raw")
    pd.testing.assert_frame_equal(ashore.drop(columns="boot"), own.drop(columns="boot"))
    assert set(ashore.flag) >= {1, 4} and len(get(farm.address, "/api/buoy/north/readings.csv")) == len(own)


def test_text_from_the_network_stays_text_in_a_download(farm):
    message = {"buoy": "north", "time_trusted": True, "time": "2026-07-10T00:00:00Z", "reading_id": "=1", "revision": 0}
    message |= {"instrument": "@x", "values": {"=cmd,\n": {"value": 1, "unit": "+y", "flag": 1}}}
    with Subscriber(farm.broker.port) as buoy:
        buoy.client.publish("reefcast/north/observation", json.dumps(message))
        (row,) = eventually(lambda: farm.kept("'=cmd,\n"))
    assert (row["reading_id"], row["instrument"], row["unit"]) == ("'=1", "'@x", "'+y")
    assert list(get(farm.address, "/api/buoy/north/hourly.csv")[0]) == ["time", "'=cmd,\n (+y, extra)"]


def test_the_cap_thins_the_oldest_forecasts_first_says_so_and_never_takes_a_reading(farm):
    water = with_history(farm, days=60, clean_every_days=0)
    farm.stop_watch()
    file = farm.folder / "shore/watch.db"
    cap_mb = file.stat().st_size // 10**6 - 1

    def forecasts_by_day():
        rows = pd.DataFrame(get(farm.address, "/api/buoy/north/forecasts.csv"))
        return rows.issued_at.drop_duplicates().str[:10].value_counts().sort_index().tolist()

    farm.start_watch(archive_mb=cap_mb)
    (notice,) = eventually(lambda: farm.phone.titled("size cap"))
    counts = forecasts_by_day()
    assert "only one forecast a day" in notice.text and notice.text in farm.page()["problems"]
    assert counts == sorted(counts) and (len(counts), counts[0], counts[-10]) == (60, 1, 24)
    farm.stop_watch()
    assert file.stat().st_size <= cap_mb * 10**6

    farm.start_watch(archive_mb=1)
    eventually(lambda: len(farm.phone.titled("size cap")) == 2)
    assert "goes on growing" in farm.phone.titled("size cap")[1].text and forecasts_by_day() == [24] * 7
    assert [float(row["value"]) for row in farm.kept("temperature")] == water.iloc[:, TEMPERATURE].tolist()
    assert [float(row["value"]) for row in farm.kept()] == water.iloc[:, DO_MGL].tolist()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("warm_and_fresh", "Salinity below 5 in water above 77 °F"),
        ("bleaching_warning", "Bleaching warning: the daily mean is 1.8 °F or more above the maximum monthly mean"),
        ("hypoxia", "Oxygen below 2 mg/L"),
    ],
)
def test_a_rules_message_takes_the_readers_units(rule, expected):
    shipped = shipped_rules()[rule]
    assert Style(units="us").message(shipped.message, thresholds_of([shipped])) == expected


@given(st.integers(-20_000, 20_000), st.sampled_from(["metric", "us"]))
def test_a_figure_never_looks_as_if_it_were_on_the_other_side_of_a_threshold(ten_thousandths, units):
    limit = {"metric": 0, "us": 32}[units]
    text = Style(units=units).quantity("temperature").fixed(ten_thousandths / 10_000, limits=[0]).split()[0]
    assert np.sign(float(text) - limit) == np.sign(ten_thousandths) and (float(text) or not text.startswith("-"))
