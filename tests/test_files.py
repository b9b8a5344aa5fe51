"""The reader, on small fixtures of our own in each logger's form."""

import gzip
import subprocess
import sys
import tracemalloc
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, needs_shared, reefcast

from reefcast.core.variables import FORECAST_VARIABLES
from reefcast.errors import UserError
from reefcast.quality.hourly import resample
from reefcast_trainer.files.names import recognise
from reefcast_trainer.files.readings import ReadOptions
from reefcast_trainer.files.record import read_record, read_sites
from reefcast_trainer.files.zones import parse_zone
from reefcast_trainer.windows import windows_of


@pytest.fixture
def read(tmp_path):
    def read(*texts, tz="-05:00", encoding="utf-8", **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts):
            path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        hours, values = resample(read_record(paths, ReadOptions(tz and parse_zone(tz), **options), print).readings)
        rows = [
            {name: round(x, 3) for name, x in zip(FORECAST_VARIABLES, row) if not np.isnan(x)}
            for row in values.tolist()
        ]
        return dict(zip(np.datetime_as_string(hours.astype("datetime64[h]")), rows))

    return read


NOON = "2021-06-15T17"
FORMS = {
    "cdmo": ('"StationCode","DateTimeStamp","Temp","F_Temp","Sal","F_Sal","Depth","F_Depth","cDepth","F_cDepth",\n'
             '"abcwq  ",06/15/2021 12:00,20.5,<0> ,9.9,<-3> [SSM] (CCU),1.2,<1> [GIT],1.1,<3> ,\n', {"temperature": 20.5, "tide": 1.2}),
    "korexo": ("sep=,\nKorEXO MEASUREMENT DATA FILE EXPORT\n\nFILE CREATED:,9/27/2021 12:05:11 PM\n\n,,,MEAN VALUE:,1,2,3,4,5,6\n"
               "Date (MM/DD/YYYY),Time (HH:mm:ss),Time (Fract. Sec),Site Name,ODO % local,ODO % sat,pH mV,pH,Temp °C,Vertical Position m\n"
               "6/15/2021,11:48:37,0.0,A,1,2,3,4,5,6\n6/15/2021,12:03:37,0.0,A,70.1,71.2,-30,7.4,20.5,1.1\n",
               {"temperature": 20.5, "do_percent": 71.2, "ph": 7.4}),
    "6-series": ('"Date","Time","Temp","ODO%","ODO Conc"\n"M/D/Y","hh:mm:ss","C","%","mg/L"\n"06/15/21","12:00:33",20.5,90,7.5\n',
                 {"temperature": 20.5, "do_percent": 90, "do_mgl": 7.5}),
    "toa5": ('"TOA5","Pier","CR6","1","CR6.Std","CPU:x.CR6","4","Table"\n"TIMESTAMP","RECORD","PTemp_C","WaterTemp_Avg","Level"\n'
             '"TS","RN","Deg C","Deg C","cm"\n"","","Smp","Avg","Smp"\n"2021-06-15 12:00:00",1,33,20.5,150\n"2021-06-15 12:10:00",2,33,"NAN",-7999\n',
             {"temperature": 20.5, "tide": 1.5}),
    "hobo": ('"Plot Title: x"\n"#","Date Time, GMT-04:00","Temp, °F (LGR S/N: 1234567, SEN S/N: 1234567)","End Of File"\n'
             "1,06/15/21 01:00:00 PM,68.9\n2,06/15/21 01:02:00 PM,,Logged\n", {"temperature": 20.5}),
    "in-situ": ('"Location Name = x"\n"Time shown in UTC"\n""\n"Date Time","% Saturation O₂ (% sat)","RDO Concentration (mg/L) (654321)"\n'
                '"2021-06-15 17:00:00.000","9.9E1","7.5"\n', {"do_percent": 99, "do_mgl": 7.5}),
    "minidot": ("MiniDOT Logger\nSensor:  1\n\n  Unix Timestamp,  Eastern Standard Time,  Temperature,  Dissolved Oxygen,  Dissolved Oxygen Saturation\n"
                "  (Second),  (none),  (deg C),  (mg/l),  (%)\n  1623776400,  2021-06-15 12:00:00,  20.5,  7.5,  83\n",
                {"temperature": 20.5, "do_percent": 83, "do_mgl": 7.5}),
    "ndbc": ("#YY  MM DD hh mm  ATMP  OTMP   SAL  O2PPM\n#yr  mo dy hr mn  degC  degC   psu    ppm\n"
             "2021 06 15 17 14  30.0  20.6 31.00     MM\n2021 06 15 17 04  30.0  20.5    MM     MM\n", {"temperature": 20.5, "salinity": 31}),
    "erddap": ("# note\ntime, station, air_temperature, sea_water_temperature, oxygen\nUTC, , degree_C, degree_C, mL L-1\n# note\n"
               "2021-06-15T17:00:00Z, 3, 30, 20.5, 5\n", {"temperature": 20.5, "do_mgl": 7.145}),
    "usgs": ("# note\nagency_cd\tsite_no\tdatetime\ttz_cd\t1_00010\t1_00010_cd\t2_00020\t3_00095\n5s\t15s\t20d\t6s\t14n\t10s\t14n\t14n\n"
             "USGS\t01\t2021-06-15 12:00\tCDT\t25\tA\t30\t53087\n", {"temperature": 25, "salinity": 35.016}),
    "paper": ("time,temp,sal,vert,tide,dosat,domgl,phn\n2021-06-15 12:00,20.5,15,0.01,1,90,7.5,8\n", dict(zip(FORECAST_VARIABLES, [20.5, 15, 0.01, 1, 90, 7.5, 8]))),
    "european": ("Messung\n;;\nDatum;Zeit;Temperatur [°C];pH\n;;;\n15.06.2021;12:00;20,5;8,1\n", {"temperature": 20.5, "ph": 8.1}),
    "month name": ('DATE,TIME,WATER TEMP (F)\n"Jun 15, 2021",12:00 pm,68.9\n', {"temperature": 20.5}),
    "typed": ('time,note,DO (%),Level (m)\n2021-06-15 12:00,"two\nlines",95%,(0.5)\n2021-06-15 12:10\n', {"do_percent": 95, "tide": -0.5}),
    "hour": ("Date,Hour,Temp (C),Calibration date\n06/15/2021,12,20.5,2021-01-01 10:00\n", {"temperature": 20.5}),
    "hhmm": ("Date,Time,°C-19A1\n06/15/2021,1210,20.5\n", {"temperature": 20.5}),
    "day fraction": ("Date,Time,Temp\n44362,0.5,20.5\n", {"temperature": 20.5}),
    "am/pm column": ("Date,Time,AM/PM,Temp\n06/15/2021,11:50,AM,20.5\n06/15/2021,11:59,PM,\n", {"temperature": 20.5}),
    "aligned": ("    Date     Time  Temp   pH    Sal  Depth\n   m/d/y hh:mm:ss     C         ppt   feet\n06/15/21 12:00:00  20.5  7.9   28.0    4.0\n",
                {"temperature": 20.5, "salinity": 28, "tide": 1.219, "ph": 7.9}),
    "solinst": ("LEVEL\nUNIT: ft\nDate,Time,ms,LEVEL\n06/15/2021,12:00:00 PM,0,4.0\n", {"tide": 1.219}),
    "windows zone": ("Time Zone: (UTC-06:00) Central Time (US & Canada)\nDate and Time,Temp\n06/15/2021 12:00,20.5\n", {"temperature": 20.5}),
    "qartod": ("time (UTC),temp (C),temp_qc_agg (1),pH\n2021-06-15T17:00:00,20.5,4,8\n", {"ph": 8}),
    "hobo oxygen": ('Date Time,"DO conc, mg/L","DO Adj Conc, mg/L"\n06/15/21 12:00,9,7.5\n06/15/21 13:00,-888.88,-888.88\n', {"do_mgl": 7.5}),
    "serial date": ("Time\tTemp\n44362.5\t20.5\n", {"temperature": 20.5}),
}  # fmt: skip


@pytest.mark.parametrize("form", FORMS)
def test_each_form(read, form):
    text, expected = FORMS[form]
    assert read(text) == {NOON: pytest.approx(expected, abs=0.005)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", ["korexo", "hobo"])
def test_encodings(read, form, encoding):
    assert read(FORMS[form][0].replace("\n", "\r\n"), encoding=encoding) == read(FORMS[form][0])


def test_workbooks_and_archives(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "Calibrated in May"])
    sheet = book.create_sheet("data")
    for row in (
        ["Pier"],
        [],
        ["Date / Time", "Air Temp (F)", "Water Temp (F)", "Water Level (ft)"],
        [datetime(2021, 6, 15), 80, 68.9, 1],
    ):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(tmp_path / "book.xlsx", "folder/book.xlsx")
        archive.writestr("more.csv.gz", gzip.compress(FORMS["hobo"][0].encode()))
        archive.writestr("readme.txt", "Thanks, and have a nice day.")
    expected = {"2021-06-15T05": {"temperature": 20.5, "tide": 0.305}, NOON: {"temperature": 20.5}}
    assert read((tmp_path / "all.zip").read_bytes()) == expected


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD])
def test_a_damaged_archive_is_named_however_it_was_compressed(read, tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("a.csv", FORMS["paper"][0])
    whole = (tmp_path / "a.zip").read_bytes()
    assert read(whole) == read(FORMS["paper"][0])
    start = whole.index(b"a.csv") + len("a.csv")
    with pytest.raises(UserError, match="damaged or locked archive"):
        read(whole[:start] + b"\xff\xff\x05\x00" + b"\xff" * 8 + whole[start + 12 :])


@given(
    st.sampled_from([",", ";", "\t"]),
    st.sampled_from(
        [
            "%Y-%m-%d %H:%M",
            "%m/%d/%Y %I:%M %p",
            "%d/%m/%y %H:%M:%S",
            "%d.%m.%Y %H:%M",
            "%d-%b-%Y %H:%M",
            "%Y/%m/%dT%H:%M",
        ]
    ),
    st.sampled_from(["", "My buoy\n\n", "Site,7\n"]),
    st.sampled_from(["\n", "\r\n", "\n\n", "\r"]),
    st.sampled_from([str.upper, str.lower, str]),
    st.randoms(),
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(
    tmp_path_factory, separator, spelling, title, newline, case, random
):
    times = [datetime(2021, 6, 29, 20) + timedelta(hours=n) for n in range(40)]
    rows = [
        [f"{t:{spelling}}", f"{10 + n / 8}".replace(".", "," if separator == ";" else ".")] for n, t in enumerate(times)
    ]
    rows = random.choice([rows, rows[::-1], rows + rows[5:9]])
    path = tmp_path_factory.mktemp("saved") / "file.csv"
    text = title + "".join(separator.join(row) + "\n" for row in [[case("Time"), case("Temperature")], *rows])
    path.write_bytes(text.replace("\n", newline).encode())
    hours, values = resample(read_record([path], ReadOptions(UTC), print).readings)
    assert hours.astype("datetime64[h]").tolist() == times
    assert values[:, 0].tolist() == [10 + n / 8 for n in range(40)]


def test_joined_exports_may_change_their_column_order(read):
    text = (
        "Time,Temp,pH\n2021-06-15 12:00,20,8\nTime,Temp,pH\n2021-06-15 13:00,21,8\nTime,pH,Temp\n2021-06-15 14:00,7,9\n"
    )
    assert [row["temperature"] for row in read(text).values()] == [20, 21, 9]


@pytest.mark.parametrize(
    "header",
    ["Air Temp (F)", "ATemp", "atmp", "PTemp_C", "Logger Temperature", "Internal Temp", "MaxTemp", "pH mV", "pH (mV)",
     "Vertical Position m", "Secchi Depth", "Wave Height", "Battery Level", "Temp Flag", "Depth (psi)", "Dew Point Temp"],
)  # fmt: skip
def test_lookalikes_are_not_taken(header):
    assert recognise(header) is None


@pytest.mark.parametrize(
    ("texts", "options", "remedy"),
    [
        (["time,temp\n2021-06-15 12:00,20\n"], {"tz": None}, "--tz"),
        (["time,temp\n01/02/2021 12:00,20\n01/03/2021 12:00,20\n"], {}, "--date-order"),
        (["time,temp\n13/02/2021 12:00,20\n02/14/2021 12:00,20\n"], {}, "all dates alike"),
        (["time,Temp 1,Temp 2\n2021-06-15 12:00,20,21\n"], {}, "--column 'temperature=Temp 1'"),
        (["time,Depth,Level\n2021-06-15 12:00,2,1\n"], {}, "--column"),
        (["time,Temp (C)\n2021-06-15 12:00,68\n2021-06-15 13:00,69\n"], {}, "contradict.*:F'"),
        (["time,Temp (F)\n2021-06-15 12:00,20\n2021-06-15 13:00,21\n"], {}, "contradict"),
        (["time,DO (mg/L)\n2021-06-15 12:00,95\n2021-06-15 13:00,96\n"], {}, "contradict"),
        (["time,DO (%)\n2021-06-15 12:00,7.5\n2021-06-15 13:00,7.6\n"], {}, "look like mg/L"),
        (["site,time,temp\na,2021-06-15 12:00,20\n", "site,time,temp\nb,2021-06-16 12:00,20\n"], {}, "different stations.*--station"),
        (["time,temp\n" + "".join(f"2021-06-15 {h}:00,{t}\n" for h in range(20)) for t in (20, 25)], {}, "different stations"),
        ([FORMS["cdmo"][0]], {"tz": "America/New_York"}, "--tz=-05:00"),
        (["time,temp\n" + "2021-06-15 12:00,20,5\n" * 9], {}, "semicolons"),
        (["time,wind\n2021-06-15 12:00,20\n"], {}, "--column"),
        (["time,temp\n2021-06-15 12:00,20\n"], {"named": {"ph": "acid"}}, "no such column"),
        (['time,SpCond (uS/cm)\n2021-06-15 12:00,"32,493"\n'], {}, "thousands or decimals"),
        (["date,when,temp\n" + "".join(f"2021-06-15,h{h},20\n" for h in range(9))], {}, "no time of day"),
        ([""], {}, "no header"),
        (["time,temp\n"], {}, "no header"),
        ([b"\x1f\x8b\x08broken"], {}, "damaged"),
    ],
)  # fmt: skip
def test_nothing_is_guessed(read, texts, options, remedy):
    with pytest.raises(UserError, match=remedy):
        read(*texts, **options)


def test_the_options_settle_it(read):
    text = "site,time,a,b\nX,01/02/2021 12:00,68,1\nY,01/02/2021 13:00,70,2\n"
    found = read(text, named={"temperature": "A:degF"}, date_order="dmy", stations=("x",))
    assert found == {"2021-02-01T17": {"temperature": 20}}


def test_depth_is_never_spliced_onto_level(read):
    found = read(
        "time,Depth,Level\n2021-06-15 12:00,2,\n",
        "time,Depth,Level\n2021-06-15 13:00,,0.1\n2021-06-15 14:00,,0.2\n",
    )
    assert [row["tide"] for row in found.values()] == [0.1, 0.2]


@pytest.mark.parametrize("start", [datetime(2019, 3, 10, tzinfo=UTC), datetime(2019, 11, 3, tzinfo=UTC)])
@pytest.mark.parametrize("step", [1, -1])
def test_across_a_change_of_the_clocks(read, start, step):
    times = [start + timedelta(hours=n) for n in range(12)]

    def logged(zone):
        return "time,temp\n" + "".join([f"{t.astimezone(zone):%FT%T},{n}\n" for n, t in enumerate(times)][::step])

    expected = {f"{t:%FT%H}": {"temperature": n} for n, t in enumerate(times)}
    assert read(logged(ZoneInfo("America/New_York")), tz="America/New_York") == expected
    with pytest.raises(UserError, match=r"standard time.*--tz=-05:00"):
        read(logged(parse_zone("-05:00")), tz="America/New_York")


def test_an_offset_is_applied_once_and_the_future_is_refused(read):
    with pytest.raises(UserError, match="--tz"):
        read("time,temp\n2019-09-10T14:10:00,20\n", tz=None)
    assert list(read("time,temp\n2019-09-10T14:10:00Z,20\n2019-09-10T14:10:00-08:00,20\n", tz="-08:00")) == [
        "2019-09-10T14",
        "2019-09-10T22",
    ]
    with pytest.raises(UserError, match="future"):
        read(f"time,temp\n2019-09-10T14:10:00,20\n{datetime.now(UTC):%FT%T},20\n", tz="-08:00")


def test_stray_years_cost_no_memory(tmp_path):
    days = "".join(f"2021-06-{day}T12:00:00Z,20\n" for day in range(10, 30))
    (tmp_path / "a.csv").write_text(
        f"time,temp\n1970-01-01T00:00:00Z,1\n1980-01-06T00:00:00Z,1\n{days}2099-01-01T00:00:00Z,2\n"
    )
    record = read_record([tmp_path / "a.csv"], ReadOptions(), print)
    hourly = resample(record.readings)
    assert len(hourly.hours) == 21 and record.dropped == {"rows dated in the future or in 1970": 2}
    assert len(windows_of(hourly, None).values) < 2100


@pytest.mark.parametrize("kind", ["zip", "gz", "xlsx"])
def test_bombs_are_refused(tmp_path, kind, monkeypatch):
    monkeypatch.setattr("reefcast_trainer.files.sources.MAX_BYTES", 1 << 20)
    path = tmp_path / f"bomb.{kind}"
    if kind == "xlsx":
        book = openpyxl.Workbook()
        book.active["A1"] = book.active["XFD1048576"] = 1
        book.save(path)
    elif kind == "gz":
        path.write_bytes(gzip.compress(bytes(40 << 20)))
    else:
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", bytes(40 << 20))
    tracemalloc.start()
    with pytest.raises(UserError, match="too large"):
        read_record([path], ReadOptions(), print)
    assert tracemalloc.get_traced_memory()[1] < 8 << 20
    tracemalloc.stop()


def test_sites_by_folder_or_column(tmp_path):
    (tmp_path / "north").mkdir()
    (tmp_path / "north/a.csv").write_text("time,temp\n2021-06-15T12:00Z,1\n")
    (tmp_path / "b.csv").write_text("site,time,temp\nEast,2021-06-15T12:00Z,2\nWest,2021-06-15T12:00Z,3\n")
    sites = read_sites([tmp_path / "north", tmp_path / "b.csv"], ReadOptions(), print)
    assert {name: record.readings.values["temperature"][0] for name, record in sites.items()} == {
        "north": 1,
        "east": 2,
        "west": 3,
    }


def test_clean_says_what_it_understood_and_never_overwrites_its_input(tmp_path):
    source = tmp_path / "in.csv"
    out = tmp_path / "out.csv"
    source.write_text(FORMS["cdmo"][0])
    said = reefcast("clean", source, "--tz", "-05:00", "--out", out)
    assert out.read_text() == "time,temperature,tide\n2021-06-15T17:00:00Z,20.5,1.2\n"
    assert all(
        words in said
        for words in (
            "temperature: Temp (no unit stated, so °C)",
            "UTC-05:00, from --tz",
            "1 values rejected by the file's flags",
        )
    )
    assert "also an input" in reefcast("clean", source, "--tz=-05:00", "--out", source, ok=False)
    assert "No such file" in reefcast("clean", tmp_path / "absent.csv", "--out", out, ok=False)


@needs_shared
@pytest.mark.slow
def test_real_exports():
    command = Path(sys.executable).with_name("reefcast")
    check = [sys.executable, SHARED / "tools/check_formats.py", command]
    assert subprocess.run(check, capture_output=True, text=True).stdout == "51 passed, 0 failed\n"
