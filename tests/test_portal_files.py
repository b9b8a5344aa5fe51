"""Exports that could be misread, on small synthetic fixtures in each portal's and logger's layout."""

import csv
import io
import re
import shlex
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

import reefcast
from reefcast.errors import UserError

FEET = 0.3048
NOON = "2021-06-15 12:00"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        path = tmp_path / "export"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return reefcast.read(path, **options)

    return read


def at_noon(table):
    return table.loc[pd.Timestamp(NOON, tz=UTC)].dropna().to_dict()


def hinted(error):
    """The first option that a message offers, as `read` takes it."""
    option = re.search(r"--(column|depth|tz)[ =]('[^']*'|\S+?)(?=[;,]?(?:\s|$))", str(error.value))
    return {option[1]: shlex.split(option[2])[0]}


LAYOUTS = {
    "unit column": ("time,Stage,unit_of_measure\n2021-06-15T12:00Z,5,ft\n", {"tide": 5 * FEET}),
    "unit beside each": ("time,Temp,Temp_unit,Level,Unit\n2021-06-15T12:00Z,68,degF,150,cm\n", {"temperature": 20, "tide": 1.5}),
    "unit in the title": ("# Value parameter: Stage\n# Value units: ft\nISO 8601 UTC,Value,Grade\n2021-06-15T12:00:00Z,5,50\n",
                          {"tide": 5 * FEET}),
    "usgs": ("time_series_id,parameter_code,time,value,unit_of_measure,approval_status\n"
             "a,00065,2021-06-15 12:00:00+00:00,5,ft,Approved\nb,00010,2021-06-15 12:00:00+00:00,20.5,degC,Approved\n"
             "c,00060,2021-06-15 12:00:00+00:00,31,ft^3/s,Approved\n", {"tide": 5 * FEET, "temperature": 20.5}),
    "water quality portal": (
        "ActivityStartDate,ActivityStartTime/Time,ActivityStartTime/TimeZoneCode,ActivityDepthHeightMeasure/MeasureValue,"
        "CharacteristicName,ResultMeasureValue,ResultMeasure/MeasureUnitCode\n"
        '2021-06-15,08:00:00,EDT,0.5,"Temperature, water",68,deg F\n2021-06-15,08:00:00,EDT,0.5,"Temperature, air",31,deg C\n'
        "2021-06-15,08:00:00,EDT,0.5,Dissolved oxygen (DO),7.5,mg/l\n2021-06-15,08:00:00,EDT,0.5,pH,7.9,None\n",
        {"temperature": 20, "do_mgl": 7.5, "ph": 7.9}),
    "bay program": ("Station,SampleDate,SampleTime (UTC),Depth,Parameter,MeasureValue,Unit\nA,6/15/2021,12:00:00,1,WTEMP,20.5,DEG C\n"
                    "A,6/15/2021,12:00:00,1,DO,7.5,MG/L\nA,6/15/2021,12:00:00,1,TOTAL_DEPTH,4,M\n", {"temperature": 20.5, "do_mgl": 7.5}),
    "vemco": ("Date and Time (UTC),Receiver,Description,Data,Units\n2021-06-15 12:00,R1,Temperature,20.5,°C\n"
              "2021-06-15 12:00,R1,Tilt angle,12,°\n2021-06-15 12:00,R1,Noise,170,mV\n", {"temperature": 20.5}),
    "one parameter in two units": ("time,parameter,value,unit\n2021-06-15T11:00Z,Temperature,19,C\n2021-06-15T12:00Z,Temperature,68,F\n",
                                   {"temperature": 20}),
    "wiski": ("#ts_unitname;foot\n#Parameter Type Name;Stage\n#Timestamp;Value\n2021-06-15T12:00:00.000Z;5\n", {"tide": 5 * FEET}),
    "unit under another spelling": ("time,Temp,Level,Temperature Units\n2021-06-15T12:00Z,41,2,F\n", {"temperature": 5, "tide": 2}),
    "a unit that is a tank": ("time,Temp (C),Unit,pH\n2021-06-15T12:00Z,20,Tank 1,8\n", {"temperature": 20, "ph": 8}),
    "wide, with a reading's number": ("time,Reading,Sensor,Temp (C),Depth (m)\n2021-06-15T12:00Z,1,EXO2,20,2\n", {"temperature": 20, "tide": 2}),
    "parameters under any header": ("time,name,value\n2021-06-15T12:00Z,ph,8\n2021-06-15T12:00Z,temp,20\n", {"temperature": 20, "ph": 8}),
    "cdec": ("SENSOR_TYPE,DATE TIME (UTC),VALUE,UNITS\nTEMP,20210615 1200,90,DEG F\nRIV STG,20210615 1200,5,FEET\n", {"tide": 5 * FEET}),
    "hydstra": ('"Date (UTC)","Level (Metres)","","Water Temp. (Deg. C)",""\n"","Point","Qual","Point","Qual"\n'
                "12:00:00 15/06/2021,0,255,20,1\n13:00:00 15/06/2021,1,1,20,1\n", {"temperature": 20}),
    "flags apart from their values": ("time,Temp (C),DO (mg/L),Temperature Flag,Oxygen Flag\n2021-06-15T12:00Z,20,8,4,1\n", {"do_mgl": 8}),
    "dataRetrieval": ("dateTime,X_00010_00000,X_00010_00000_cd,tz_cd\n2021-06-15 12:00:00,20,A,UTC\n", {"temperature": 20}),
    "a fixed date beside the time": ("created_at,Temp,Install date\n2021-06-15T12:00Z,20,2021-01-01\n2021-06-15T13:00Z,21,2021-01-01\n",
                                     {"temperature": 20}),
    "created_at": ("created_at,entry_id,temperature\n2021-06-15 12:00:00 UTC,1,20.5\n", {"temperature": 20.5}),
    "compact stamp": ("DATE TIME (UTC),Temp\n20210615 1200,20.5\n", {"temperature": 20.5}),
    "quoted stamp": ("time,Temp\n'2021-06-15T12:00:00Z',20.5\n", {"temperature": 20.5}),
    "date far to the right": ("Temp," + "x," * 40 + "Date (UTC)\n20.5," + "1," * 40 + "2021-06-15 12:00\n", {"temperature": 20.5}),
    "another language": ("Zeitpunkt (UTC);Temp\n15.06.2021 12:00;20,5\n", {"temperature": 20.5}),
    "zone names": ("datetime,timezone,Temp\n2021-06-15 08:00,America/New_York,20.5\n", {"temperature": 20.5}),
    "hash header": ("# a note\n# datetime_utc water_temperature\n2021-06-15T12:00 20.5\n", {"temperature": 20.5}),
    "sea-bird": ("* Sea-Bird SBE 16plus Data File:\n# name 0 = timeJV2: Time, Instrument [julian days]\n"
                 "# name 1 = tv290C: Temperature [ITS-90, deg C]\n# name 2 = sbeoxTC: Oxygen Temperature, SBE 63 [ITS-90, deg C]\n"
                 "# name 3 = sal00: Salinity, Practical [PSU]\n# name 4 = flag:  0.000e+00\n"
                 "# start_time = Jun 15 2021 11:00:00 [System UTC, header]\n# bad_flag = -9.990e-29\n*END*\n"
                 " 166.500000    20.5000    33.0000 -9.990e-29  0.000e+00\n", {"temperature": 20.5}),
    "in-situ page": ("<!DOCTYPE html><html><table><tr><td>Time Offset = -04:00:00</td></tr><tr><td>Date Time</td>"
                     "<td>Temperature (&deg;F) (123456)</td></tr><tr><td>2021-06-15 08:00:00</td><td>68</td></tr></table></html>",
                     {"temperature": 20}),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(read, layout):
    text, expected = LAYOUTS[layout]
    assert at_noon(read(text)) == pytest.approx(expected)
    assert at_noon(read(text.replace("\n", "\r"))) == pytest.approx(expected)


@pytest.mark.parametrize("layout", ["unit column", "usgs", "water quality portal", "bay program", "vemco"])
def test_saved_again_by_a_european_spreadsheet(read, layout):
    text, expected = LAYOUTS[layout]
    saved = io.StringIO()
    for row in csv.reader(io.StringIO(text)):
        cells = [re.sub(r"^0+(?=\d+$)", "", re.sub(r"^(\d+)\.(\d+)$", r"\1,\2", cell)) for cell in row]
        csv.writer(saved, delimiter=";").writerows([cells, [""] * len(row)])
    assert at_noon(read(f"My export\n\n{saved.getvalue()}".encode("cp1252"))) == pytest.approx(expected)


@pytest.mark.parametrize(
    "header",
    ["##\tSeries\t0\tTemp(°C)\tclRed\n##\tSeries\t1\tSalinity(psu)\tclGreen\n",
     "#10\tChannel 1:\tTemperature(°C)\tTemp(°C)\n#11\tChannel 2:\tSalinity(psu)\tSal(psu)\n"],
)  # fmt: skip
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_star_oddi(read, header, line_end):
    text = f"#7\tDate def.:\tdd.mm.yyyy\t.\n{header}1\t06.07.2021 12:00:00\t20,5\t31,25\n"
    table = read(text.replace("\n", line_end).encode("cp1252"), tz="UTC")
    assert table.loc["2021-07-06 12:00"].to_dict() == {"temperature": 20.5, "salinity": 31.25}


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!", "#VALUE!", "#NAME?", "#WERT!"])
@pytest.mark.parametrize("remark", ["", "# probe cleaned\n#2021-06-15T14:00Z,99\n"])
def test_a_row_that_starts_with_a_spreadsheets_error_is_no_comment(read, error, remark):
    rows = f"{error},2021-06-15T12:00Z,20\n{remark}{error},2021-06-15T13:00Z,21\n7,2021-06-15T15:00Z,22\n"
    assert read(f"battery,time,temperature\n{rows}").temperature.dropna().tolist() == [20, 21, 22]


def test_old_workbook(read):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for column, header in enumerate(["Date Time (UTC)", "Temp (F)"]):
        sheet.write(0, column, header)
    sheet.write(1, 0, datetime.fromisoformat(NOON), xlwt.easyxf(num_format_str="M/D/YY h:mm"))
    sheet.write(1, 1, 68)
    book.save(saved := io.BytesIO())
    assert at_noon(read(saved.getvalue())) == pytest.approx({"temperature": 20})


def test_netcdf_with_depths_flags_and_packing(tmp_path):
    path = tmp_path / "mooring.nc"
    with netCDF4.Dataset(path, "w") as file:
        for name, values, units in (("time", [8, 9], "hours since 2021-06-15 00:00 EDT"), ("z", [1, 10], "m")):
            file.createDimension(name, 2)
            file.createVariable(name, "f8", [name]).units = units
            file[name][:] = values
        file["z"].standard_name = "depth"
        kelvin = file.createVariable("T", "i2", ["z", "time"])
        kelvin.setncatts({"standard_name": "sea_water_temperature", "units": "K", "ancillary_variables": "Q"})
        kelvin.setncatts({"scale_factor": 0.01, "add_offset": 273.15})
        kelvin[:] = [[293.65, 299], [283.15, 283.25]]
        flags = file.createVariable("Q", "i1", ["z", "time"])
        flags.setncatts({"flag_values": np.array([0, 1], "i1"), "flag_meanings": "good_data bad_data"})
        flags[:] = [[0, 1], [0, 0]]
    with pytest.raises(UserError, match=r"several depths \(1, 10\)"):
        reefcast.read(path)
    assert reefcast.read(path, depth=1).temperature.to_dict() == pytest.approx({pd.Timestamp(NOON, tz=UTC): 20.5})
    assert reefcast.read(path, depth=10).temperature.tolist() == pytest.approx([10, 10.1])


def test_netcdf_variables_are_chosen_by_their_own_names(tmp_path):
    path = tmp_path / "mooring.nc"
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("obs", 2)
        file.createVariable("t", "f8", ["obs"]).units = "hours since 2021-06-15"
        file["t"][:] = [12, 13]
        for name, values in (("T", [20, 21]), ("T_bed", [10, 11])):
            file.createVariable(name, "f4", ["obs"]).setncatts({"standard_name": "sea_water_temperature", "units": "C"})
            file[name][:] = values
    with pytest.raises(UserError, match="--column temperature=T or --column temperature=T_bed"):
        reefcast.read(path)
    assert reefcast.read(path, column={"temperature": "T", "time": "t"}).temperature.tolist() == [20, 21]
    assert reefcast.read(path, column={"temperature": "t_bed"}).temperature.tolist() == [10, 11]


def test_a_netcdf_variables_own_name_heeds_a_column_of_units_or_parameters(tmp_path):
    def written(**texts):
        with netCDF4.Dataset(tmp_path / "long.nc", "w") as file:
            file.createDimension("obs", 2)
            file.createVariable("time", "f8", ["obs"]).units = "hours since 2021-06-15"
            file["time"][:] = [12, 13]
            file.createVariable("value", "f4", ["obs"])[:] = [8, 20]
            for name, cells in texts.items():
                file.createVariable(name, str, ["obs"])[:] = np.array(cells, object)
        return tmp_path / "long.nc"

    in_feet = reefcast.read(written(unit=["ft", "ft"]), column={"tide": "value"})
    assert in_feet.tide.tolist() == pytest.approx([8 * FEET, 20 * FEET])
    with pytest.raises(UserError, match="several measurements"):
        reefcast.read(written(parameter=["pH", "Water temperature"]), column={"temperature": "value"})


def test_our_own_netcdf_reads_back(read, tmp_path):
    text = "time,Temp,DO (mg/L),DO (%),Sal,pH,Depth\n2021-06-15T12:00Z,20.5,7.5,90,30,7.9,1.2\n"
    written = read(text, out=tmp_path / "own.nc", position=(37, -76))
    pd.testing.assert_frame_equal(reefcast.read(tmp_path / "own.nc"), written)


def test_two_entities_are_never_one_series(read):
    text = "entity_id,state,last_changed\nsensor.pond_temp,20.5,2021-06-15T12:00:00Z\nsensor.pond_ph,7.9,2021-06-15T13:00:00Z\n"
    with pytest.raises(UserError, match=r"entity_id.*sensor\.pond_temp, sensor\.pond_ph") as error:
        read(text, column="temperature=state")
    assert read(text, **hinted(error)).temperature.tolist() == [20.5]
    assert read(text, column=["temperature=sensor.pond_temp", "ph=sensor.pond_ph"]).ph.dropna().tolist() == [7.9]


def test_a_lone_parameter_is_not_taken_for_another(read):
    text = "entity_id,state,last_changed\nsensor.pond_ph,7.9,2021-06-15T12:00:00Z\n"
    with pytest.raises(UserError, match="does not look like temperature"):
        read(text, column="temperature=state")
    with pytest.raises(UserError) as error:
        read(text)
    assert at_noon(read(text, column=re.search(r"as in --column (\S+)\.", str(error.value))[1])) == {"ph": 7.9}


def test_each_station_has_its_own_series(read):
    rows = "".join(f"id{n},USGS-{n},00010,2021-06-15T12:00Z,{n}0\n" for n in (1, 2))
    text = f"time_series_id,monitoring_location_id,parameter_code,time,value\n{rows}"
    assert at_noon(read(text, station="USGS-2")) == {"temperature": 20}


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.permutations(range(12)), st.lists(st.integers(50, 100), min_size=12, max_size=12))
def test_a_long_table_in_any_order_equals_the_wide_one(order, tenths):
    times = pd.date_range(NOON, periods=4, freq="h", tz=UTC, name="time")
    wide = pd.DataFrame(np.reshape(tenths, (4, 3)) / 10, times, ["temperature", "salinity", "ph"])
    long = wide.reset_index().melt("time", var_name="parameter").iloc[list(order)]
    pd.testing.assert_frame_equal(reefcast.read(long), reefcast.read(wide))


@pytest.mark.parametrize(
    "text",
    ["time,Depth,parameter,value\n" + "".join(f"2021-06-15T{h}:00Z,{d},Temperature,{21 - d}\n" for h in (12, 13) for d in (1, 6)),
     "time,Depth,Temp\n" + "".join(f"2021-06-15T{h}:00Z,{d},{21 - d}\n" for h in (12, 13) for d in (1, 6)),
     "time,Depth,Temp\n" + "".join(f"2021-06-15T{h}:0{d - 1}Z,{d},{21 - d}\n" for h in (12, 13) for d in (1, 6))],
    ids=["long", "wide", "profiler"],
)  # fmt: skip
def test_several_depths_are_not_one_series_or_a_tide(read, text):
    with pytest.raises(UserError, match="several depths") as error:
        read(text)
    assert at_noon(read(text, **hinted(error))) == {"temperature": 20}
    assert at_noon(read(text, depth="4-8")) == {"temperature": 15}


def coded(header, *rows):
    lines = (f"2021-06-15T{12 + hour}:00Z,{value},{code}\n" for hour, (value, code) in enumerate(rows))
    return f"time,DO (mg/L),{header}\n{''.join(lines)}"


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("Quality", 1, 255),
        ("DO_qc", 1, 4),
        ("Flag", "", "Bad"),
        ("Approval", "Approved", "Rejected"),
        ("Grade", 50, -2),
    ],
)
def test_known_codes_are_honoured(read, header, good, bad):
    assert read(coded(header, (7.5, good), (0, bad), (7.4, good))).do_mgl.tolist() == [7.5, 7.4]


def test_unknown_codes_are_told(read):
    with pytest.warns(UserWarning, match=r"'Quality' holds 1 \(2, not known and kept\), 140 \(1, not known and kept\)"):
        assert len(read(coded("Quality", (7.5, 1), (3, 140), (7.4, 1)))) == 3


def test_an_unknown_code_that_only_marks_zeros_is_no_data(read):
    assert read(coded("Quality", (7.5, 1), *[(0, 201)] * 3)).do_mgl.tolist() == [7.5]


@pytest.mark.parametrize(("header", "usual", "odd"), [("Qualifier", "", "<"), ("flag", "FALSE", "TRUE")])
def test_true_anoxia_is_not_dropped_for_a_code_that_may_mean_anything(read, header, usual, odd):
    with pytest.warns(UserWarning, match="not known and kept"):
        assert read(coded(header, (1, usual), *[(0, odd)] * 3)).do_mgl.tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("step", ["2h", "1h"])
def test_a_winter_with_sparse_rows_or_with_its_repeated_hour_removed(read, step):
    utc = pd.date_range("2021-10-01", "2022-04-01", freq=step, tz=UTC)
    local = utc.tz_convert("America/Vancouver").strftime("%Y-%m-%d %H:%M")
    rows = pd.DataFrame({"Date Time (GMT -0700)": local, "Temp": utc.hour}).drop_duplicates("Date Time (GMT -0700)")
    with pytest.raises(UserError, match="daylight saving") as error:
        read(rows.to_csv(index=False))
    table = read(rows.to_csv(index=False), **hinted(error))
    assert len(table) == len(rows) and table.temperature.tolist() == table.index.hour.tolist()


def logged(start, zone, header="Date Time (GMT -0700)"):
    """A day of readings by a clock in `zone`. Each temperature tells its true hour."""
    moments = [datetime.fromisoformat(start).replace(tzinfo=UTC) + timedelta(minutes=30 * step) for step in range(48)]
    rows = (f"{each.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M},{each.hour + each.minute / 60}\n" for each in moments)
    return f"{header},Temp (C)\n{''.join(rows)}"


@pytest.mark.parametrize("day", ["2021-11-07", "2022-03-13"])
def test_the_rows_outweigh_a_stated_offset(read, day):
    text = logged(day, "America/Vancouver")
    with pytest.raises(UserError, match="daylight saving") as error:
        read(text)
    assert "--tz=America/Los_Angeles" in str(error.value)
    table = read(text, tz="America/Vancouver").loc[day]
    assert table.temperature.tolist() == table.index.hour.tolist() == list(range(24))


def test_a_clock_that_keeps_its_offset_is_believed_and_the_ignored_zone_is_told(read):
    with pytest.warns(UserWarning, match="--tz=America/Vancouver is not used"):
        table = read(logged("2021-11-07", "Etc/GMT+7"), tz="America/Vancouver").loc["2021-11-07"]
    assert table.temperature.tolist() == list(range(24))


@pytest.mark.parametrize("text", ["time,Temp\n2021-06-15T12:00Z,20\n", "time (UTC),Temp\n2021-06-15 12:00,20\n"])
def test_an_ignored_zone_is_always_mentioned(read, text, caplog):
    with caplog.at_level("INFO"):
        assert at_noon(read(text, tz="-05:00")) == {"temperature": 20}
    assert "--tz is not used" in caplog.text


def test_naming_the_time(read):
    text = "Uploaded,Day,Clock,Temp\n2021-07-01 09:00,2021-06-15,12:00,20.5\n"
    assert at_noon(read(text, tz="UTC", column="time=Day+Clock")) == {"temperature": 20.5}
    assert read(text, tz="UTC", column="time=Uploaded").index[0] == pd.Timestamp("2021-07-01 09:00Z")


@pytest.mark.parametrize(
    ("header", "value", "expected"),
    [("Dissolved Oxygen", 97, {"do_percent": 97}), ("Temp (C)", 68, {"temperature": 20}),
     ("DO (mg/L)", 250, {"do_mgl": 8}), ("DO (%)", 7.5, {"do_mgl": 7.5})],
)  # fmt: skip
def test_a_hint_works_when_it_is_followed(read, header, value, expected):
    text = f"time,{header}\n2021-06-15T12:00Z,{value}\n2021-06-15T13:00Z,{value + 1}\n"
    with pytest.raises(UserError) as error:
        read(text)
    assert at_noon(read(text, **hinted(error))) == pytest.approx(expected, abs=0.001)


def test_what_cannot_be_parsed_gets_no_advice_on_decimal_commas(read):
    with pytest.raises(UserError) as error:
        read("logger 7\nsome words\n1 2 3\n4,5 6\n")
    assert "decimal" not in str(error.value)
