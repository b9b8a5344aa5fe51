"""The Python functions, and honest scores. The water is synthetic."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator
from support import START
from support import reefcast as command

import reefcast
from reefcast.core.series import HourlySeries
from reefcast.outlets.files import write_hourly
from reefcast.simulator.estuary import POSITION, estuary

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def water(tmp_path):
    hours = START + np.arange(24 * 40)
    values = estuary(hours, seed=3)
    values[:, 5] += 1
    values[300:310, 5] = np.nan
    values[[400, 500, 800], 5] = values[[399, 499, 799], 5].clip(max=5.5) - 2  # sudden dips, which nothing foretells
    values[600:700, 5] -= 1.8
    write_hourly(tmp_path / "water.csv", HourlySeries(hours, values))
    return reefcast.read(tmp_path / "water.csv")


def test_importing_reefcast_loads_nothing_and_reading_loads_no_model():
    def loaded(code):
        listing = f"{code}; import sys; print(*{{name.split('.')[0] for name in sys.modules}})"
        return set(subprocess.check_output([sys.executable, "-c", listing], text=True).split())

    assert not loaded("import reefcast; assert 'hindcast' in dir(reefcast)") & {"numpy", "reefcast_trainer", "pandas"}
    assert not loaded("from reefcast import read") & {"onnxruntime", "torch", "matplotlib", "netCDF4"}


def test_the_functions_give_the_commands_numbers_and_print_nothing(water, tmp_path, capfd):
    forecasts = reefcast.hindcast(water, position=POSITION)
    scores = reefcast.score(water, position=POSITION)
    assert capfd.readouterr() == ("", "")
    said = command("hindcast", "water.csv", "--position=37.2,-76.4", "--out", "f.csv", cwd=tmp_path)
    pd.testing.assert_frame_equal(forecasts, pd.read_csv(tmp_path / "f.csv", parse_dates=[0, 1]), rtol=1e-6, atol=2e-5)
    assert said.endswith(f"{scores}\n")
    pd.testing.assert_frame_equal(water, pd.read_csv(tmp_path / "water.csv", parse_dates=[0], index_col=0))


@pytest.mark.parametrize(
    ("reshaped", "options"),
    [
        (lambda table: table.reset_index(), {}),
        (lambda table: table.assign(time=table.index), {}),
        (lambda table: [table[name] for name in table], {}),
        (lambda table: table.tz_convert("Asia/Kolkata").rename_axis(None)[::-1], {}),
        (lambda table: table.tz_convert("Etc/GMT+5").tz_localize(None), {"tz": "-05:00"}),
        (lambda table: table.assign(F=table.pop("temperature") * 1.8 + 32), {"column": {"temperature": "F:F"}}),
    ],
)
def test_a_table_of_the_users_own_making_reads_as_its_file_would(water, reshaped, options):
    pd.testing.assert_frame_equal(reefcast.read(reshaped(water.copy()), **options), water)


def test_bad_arguments_raise_errors_that_name_the_cause(water, tmp_path):
    for cause, call in {
        "names no time zone": lambda: reefcast.hindcast(water.tz_localize(None)),
        "no header": lambda: reefcast.hindcast(water[:0]),
        "no file": lambda: reefcast.read([]),
        "nothing to forecast": lambda: reefcast.hindcast(water[:5], out=tmp_path / "none.nc"),
        "glob": lambda: reefcast.read("*.csv"),
        "No such file": lambda: reefcast.load_model("absent.reef"),
        "not NoneType": lambda: reefcast.read(None),
        "in degrees": lambda: reefcast.read(water, position=("37", "-76")),
        "seed must": lambda: reefcast.train(water, tmp_path / "model.reef", seed=None),
        "north, east": lambda: reefcast.score(water, position=(-120, 37)),
        "not a usable model": lambda: reefcast.load_model(tmp_path / "water.csv"),
        "end its name in .reef": lambda: reefcast.train(water, tmp_path / "model.nc"),
        "end its name in .html": lambda: reefcast.score(water, report=tmp_path / "report.pdf"),
    }.items():
        with pytest.raises(reefcast.UserError, match=cause):
            call()
    with pytest.raises(TypeError, match="timezone"):
        reefcast.read(water, timezone="UTC")
    assert [path.name for path in tmp_path.iterdir()] == ["water.csv"]


def test_the_scores_are_those_worked_out_from_the_written_files(water, tmp_path):
    scores = reefcast.score(water, out=tmp_path / "f.parquet", risks=tmp_path / "r.parquet", report=tmp_path / "r.html")
    rows = pd.read_parquet(tmp_path / "f.parquet").query("variable == 'temperature'")
    measured = water.temperature.reindex(rows.valid_at).to_numpy()
    lags = [rows.issued_at, rows.valid_at - pd.Timedelta("24h"), rows.valid_at - pd.Timedelta("25h")]
    first = water.index[0]  # which stands in for the hours before it
    naive = min(
        np.sqrt(np.nanmean((water.temperature[times.clip(lower=first)].to_numpy() - measured) ** 2)) for times in lags
    )
    inside = ((rows.lower <= measured) & (measured <= rows.upper))[~np.isnan(measured)]
    found = scores.errors.loc["temperature"]
    assert found.rmse == pytest.approx(np.sqrt(((rows.value - measured) ** 2).mean()), rel=1e-4)
    assert (found.naive_rmse, found.coverage) == pytest.approx((naive, inside.mean()), rel=1e-3)
    next_hour = np.sqrt((water.temperature[11:].diff() ** 2).mean())
    assert scores.by_lead.naive_rmse["temperature", 1] == pytest.approx(next_hour, rel=1e-3)

    warned = pd.read_parquet(tmp_path / "r.parquet").query("rule == 'low_oxygen'").set_index("issued_at").warning
    oxygen = water.do_mgl
    falls = [
        time
        for place, time in enumerate(oxygen.index)
        if oxygen[time] < 4 and (day := oxygen[max(place - 24, 0) : place]).count() >= 20 and day.min() >= 4
    ]
    caught = sum(warned[time - pd.Timedelta("3h")] for time in falls)
    assert scores.oxygen.iloc[0][["falls", "caught", "missed"]].tolist() == [len(falls), caught, len(falls) - caught]
    assert scores.oxygen.under_warning.iloc[0] == pytest.approx(warned.sum() / scores.hours, abs=0.002)
    assert 0 < caught < len(falls) and (tmp_path / "r.html").read_text().count("<img") == 3


@pytest.mark.slow
def test_a_model_gives_its_real_period_and_those_hours_are_not_scored(site_bundle):
    record = reefcast.read(site_bundle.with_suffix(".csv"))
    last = record.index[-1]
    assert f"to {last:%Y-%m-%dT%H:%M:%SZ}" in command("model", "show", site_bundle).splitlines()[0]
    held_back = reefcast.score(record[-24 * 20 :], site_bundle)
    assert held_back.errors.empty and "trained on those dates" in held_back.verdict

    hours = int(last.timestamp()) // 3600 + 1 + np.arange(24 * 20)
    later = pd.DataFrame(estuary(hours, seed=0), pd.to_datetime(hours * 3600, unit="s", utc=True), record.columns)
    both = pd.concat([record[-24 * 20 :], later])
    scores = reefcast.score(both, site_bundle)
    assert (scores.hours, scores.trained_hours) == (24 * 20, 24 * 20 - 12)
    rows = reefcast.hindcast(both, position=POSITION).query("variable == 'ph' and issued_at >= @last")
    general = np.sqrt(np.nanmean((rows.value.to_numpy() - both.ph.reindex(rows.valid_at).to_numpy()) ** 2))
    assert scores.errors.general_rmse["ph"] == pytest.approx(general, rel=1e-3)


@pytest.mark.parametrize(
    ("year", "station", "position", "learnt_from"),
    [
        (2012, "CBVGIWQ", None, ("cbvgiwq",)),
        (2012, "pier", (37.216, -76.393), ("cbvgiwq",)),
        (2013, "Lake", None, ()),
        (2012, "pier", (37.4, -76.7), ()),
        (2015, "CBVGIWQ", (37.216, -76.393), ()),  # models/general.toml stops this station in 2014
    ],
)
def test_a_score_says_when_the_general_model_learnt_those_days(water, year, station, position, learnt_from):
    week = water[:168].set_axis(pd.date_range(f"{year}-07-01", periods=168, freq="h", tz="UTC"))
    scores = reefcast.score(week.assign(station=station), position=position)
    assert scores.general_learnt_from == learnt_from and ("flatter" in scores.verdict) == bool(learnt_from)


def test_a_record_in_which_no_forecast_comes_due_says_so(water):
    scores = reefcast.score(water[:12], position=(37.22, -76.39))
    assert "No forecast has come due" in scores.verdict


@pytest.mark.slow
def test_training_headlines_the_gain_over_the_general_model_and_says_when_oxygen_was_never_low(site_bundle, water):
    verdict = reefcast.load_model(site_bundle).manifest.verdict
    assert verdict.index("general model's (for oxygen") < verdict.index("naive")
    plenty = water.assign(do_mgl=water.do_mgl + 5).drop(columns="do_percent")[: 24 * 12]
    assert "never under 4 mg/L" in reefcast.train(plenty, site_bundle.with_name("plenty.reef")).manifest.verdict
    assert "never under" not in verdict
    report = site_bundle.with_name("site.report.html").read_text()
    assert all(words in report for words in ("÷ general", "in 90 % band", "missed"))


@pytest.mark.slow
def test_another_sites_model_is_not_accepted_in_silence(site_bundle, water, tmp_path):
    elsewhere = water.assign(tide=water.tide + 5).drop(columns="ph")
    elsewhere.to_csv(tmp_path / "elsewhere.csv")
    said = command(
        "hindcast", "elsewhere.csv", "--model", site_bundle, "--position=21,-157", "--out", "f.csv", cwd=tmp_path
    )
    assert all(f"Warning: {words}" in said for words in ("tide is about 6.6", "ph was in", "the model was trained at"))
    with pytest.warns(UserWarning) as caught:
        reefcast.hindcast(elsewhere, site_bundle, out=tmp_path / "f.nc")
    assert all(any(words in str(each.message) for each in caught) for words in ("tide is about", "has no position"))
    assert "unlike the model's training data in" in said and "not scored" not in said


def test_the_forest_passes_scikit_learns_checks():
    results = check_estimator(reefcast.OptimizedForest(trees=30), on_skip=None)
    assert len(results) > 40 and {each["status"] for each in results} <= {"passed", "skipped"}
