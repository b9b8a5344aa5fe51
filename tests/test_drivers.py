"""One contract for every driver, over pseudo-terminals, and then each driver's own traps."""

import asyncio
import os
import struct
import threading
import time
from contextlib import closing, contextmanager

import msgspec
import pytest
from pymodbus.server import ModbusSerialServer
from pymodbus.simulator import DataType, SimData, SimDevice
from support import DRIVER_NAMES, eventually, process, tool

from reefcast.commands.init import example_of
from reefcast.config import Config
from reefcast.core.flags import Reason
from reefcast.quality.assess import assess
from reefcast.quality.layout import Layout
from reefcast.quality.recent import RecentReadings
from reefcast.sensors import rtu
from reefcast.sensors.bus import Bus
from reefcast.sensors.calibration import measurements_in
from reefcast.sensors.driver import Request
from reefcast.sensors.ezo import Ezo
from reefcast.sensors.line import Line
from reefcast.sensors.nmea import checksum
from reefcast.sensors.registers import FLOAT_FORMATS
from reefcast.sensors.settings import Channel
from reefcast.simulator.instruments import VIRTUAL
from reefcast.simulator.terminal import VirtualPort
from reefcast.tomlfile import read_toml

WATER = {
    "temperature": 21.35,
    "salinity": 28.41,
    "do_percent": 96.2,
    "do_mgl": 7.21,
    "ph": 8.03,
    "depth": 1.874,
    "tide": 1.874,
    "battery": 12.5,
    "conductivity": 41.0,
    "specific_conductance": 44.0,
    "vertical_velocity": -0.02,
}
ASK = Request(WATER)
YOSEMITECH = [
    Channel(name="temperature", source=0x2600, format="float32_reversed"),
    Channel(name="do_percent", source=0x2602, format="float32_reversed", gain=100),
    Channel(name="do_mgl", source=0x2604, format="float32_reversed"),
]
VARIANTS = {
    "streamed line": {"poll": None},
    "Yosemitech modbus": {"columns": YOSEMITECH, "start": "03 2500 0000", "start_s": 0},
    "EXO3s sdi12": {"columns": [name for name in WATER if name != "tide"]},
}
KINDS = [*DRIVER_NAMES, *VARIANTS]
CHECKSUMMED = ["sdi12", "exo_modbus", "aqua_troll", "modbus", "nmea"]


def settings_of(kind, link, **changes):
    settings = read_toml(example_of(kind.split()[-1]), Config).instrument[-1]
    streams = kind in ("nmea", "streamed line")
    quick = {
        "settle_s": 0,
        "wipe_s": 2 if kind == "exo" else 0.2,
        "sample_s": 0,
        "wake_s": 0,
        "wake": "",
        "timeout_s": 2.0 if streams else 0.6,
    }
    quick = {key: value for key, value in quick.items() if hasattr(settings, key)}
    quick |= {"port": str(link), "framing": "8N1"} | VARIANTS.get(kind, {})
    return msgspec.structs.replace(settings, **quick | changes)


class Spoilt(VirtualPort):
    def __init__(self, link, instrument, spoil):
        super().__init__(link, instrument)
        self.spoil = spoil
        self.requests = []

    def transmit(self, reply, request):
        self.requests.append(request)
        for piece in self.spoil(reply, request):
            super().transmit(piece, request)


@contextmanager
def wired(kind, folder, spoil=lambda reply, _: [reply], water=WATER, **changes):
    settings = settings_of(kind, folder / "port", **changes)
    with (
        Spoilt(folder / "port", VIRTUAL[settings.driver](settings, lambda: water), spoil) as port,
        closing(Bus()) as bus,
    ):
        yield (lambda wipe=False: bus.sample(settings, Request(WATER, wipe))), port


def assessed(sample):
    layout = Layout({"sonde": sample.instrument.layout()})
    return assess(layout, "sonde", measurements_in(sample), 0, RecentReadings())


def assert_right(sample, water=WATER):
    assert sample.error is None
    names = [channel.name for channel in sample.instrument.channels]
    values = assessed(sample)
    assert {name: values[name].good for name in names} == pytest.approx({name: water[name] for name in names}, abs=1e-3)


def byte_by_byte(reply, _):
    for byte in reply:
        yield bytes([byte])
        time.sleep(0.0003)


def late(reply, _):
    if reply:
        time.sleep(0.05)
    yield reply


def noisy(reply, _):
    yield b"\x00\xfe\x13junk\r\n" + reply if reply else b""


def echoed(reply, request):
    yield from (request, reply)


@pytest.mark.parametrize("spoil", [byte_by_byte, late, noisy, echoed])
@pytest.mark.parametrize("kind", KINDS)
def test_an_imperfect_line_gives_the_right_values(kind, spoil, tmp_path):
    with wired(kind, tmp_path, spoil) as (sample, _):
        assert_right(sample())
        assert_right(sample())


@pytest.mark.parametrize("kind", CHECKSUMMED)
def test_a_bad_checksum_is_asked_for_again_and_never_believed(kind, tmp_path):
    bad = [1]

    def flip(reply, request):
        if len(reply) > 6 and bad[0] and (kind != "sdi12" or b"D" in request):
            bad[0] -= 1
            at = reply.index(b"1") if kind == "nmea" else 4 if kind != "sdi12" else 2
            reply = reply[:at] + bytes([reply[at] ^ 1]) + reply[at + 1 :]
        yield reply

    with wired(kind, tmp_path, flip) as (sample, _):
        assert_right(sample())
        bad[0] = 1000
        assert "temperature" not in sample().values


@pytest.mark.parametrize("endless", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_silence_or_endless_output_costs_one_sample(kind, endless, tmp_path):
    broken = threading.Event()
    done = threading.Event()
    broken.set()
    with wired(kind, tmp_path, lambda reply, _: [] if broken.is_set() else [reply]) as (sample, port):

        def babble():
            while endless and not done.wait(0.002):
                VirtualPort.transmit(port, b"7" * 500, b"")

        babbler = threading.Thread(target=babble)
        babbler.start()
        failed = sample()
        done.set()
        babbler.join()
        assert failed.values == {} and "check" in failed.error
        broken.clear()
        assert_right(sample())


@pytest.mark.parametrize("kind", KINDS)
def test_unplugged_and_back_under_another_name(kind, tmp_path):
    settings = settings_of(kind, tmp_path / "port")
    with closing(Bus()) as bus:
        assert "does not exist" in bus.sample(settings, ASK).error
        with VirtualPort(tmp_path / "port", VIRTUAL[settings.driver](settings, lambda: WATER)):
            assert_right(bus.sample(settings, ASK))
        with VirtualPort(tmp_path / "port", VIRTUAL[settings.driver](settings, lambda: WATER)) as port:
            assert_right(bus.sample(settings, ASK))
            port.transmit = lambda reply, request: VirtualPort.transmit(port, reply[:3], request)
            midway = threading.Thread(target=lambda: setattr(port, "result", bus.sample(settings, ASK)))
            midway.start()
            time.sleep(0.1)
        midway.join()
        assert port.result.values == {} and bus.port is None


def test_a_second_reader_is_told_who_has_the_port(tmp_path):
    with wired("sdi12", tmp_path) as (sample, _):
        assert_right(sample())
        assert f"busy: process {os.getpid()}" in Bus().sample(settings_of("sdi12", tmp_path / "port"), ASK).error
        assert_right(sample())


def test_a_short_page_is_asked_for_again(tmp_path):
    cuts = [lambda page: page[:-3] + b"\r\n", lambda page: page[4:]]
    with wired("sdi12", tmp_path, lambda r, request: [cuts.pop()(r) if request == b"0D1!" and cuts else r]) as (
        sample,
        port,
    ):
        assert_right(sample())
        assert port.requests.count(b"0D1!") == 3 and port.requests.count(b"0MC!") == 1


def test_sdi12_addresses_share_a_bus(tmp_path):
    sensors = [settings_of("sdi12", tmp_path / "port", name=a, address=a, commands=(c,)) for a, c in ("0M", "bC")]
    waters = [WATER, WATER | {"temperature": 9.5}]
    virtual = [VIRTUAL["sdi12"](settings, water.copy) for settings, water in zip(sensors, waters)]
    with VirtualPort(tmp_path / "port", *virtual), closing(Bus()) as bus:
        for settings, water in zip(sensors, waters):
            assert_right(bus.sample(settings, ASK), water)


def test_sdi12_notices_another_sensor_or_count(tmp_path):
    with wired("sdi12", tmp_path) as (sample, port):
        assert_right(sample())
        (sensor,) = port.instruments
        sensor.settings = msgspec.structs.replace(sensor.settings, columns=["ph", "temperature"])
        assert "sent 2 values, but `channels` lists 7" in sample().error
        sensor.identity = b"13IN-SITU LT500 306"
        assert "is now '13IN-SITU" in sample().error


@pytest.mark.parametrize("usual_s", [0.03, 0.75])
def test_a_late_reply_is_not_taken_for_the_next(tmp_path, usual_s):
    delays = [0.75]

    def hold(reply, _):
        time.sleep(delays.pop() if delays else usual_s)
        yield reply

    columns = [Channel(name="temperature", source=0), Channel(name="salinity", source=4)]
    with wired("modbus", tmp_path, hold, columns=columns) as (sample, _):
        assert_right(sample())


@pytest.mark.parametrize("kind", ["exo", "exo_modbus"])
def test_exo_waits_for_its_wiper_follows_its_list_and_rejects_a_repeat(kind, tmp_path):
    with wired(kind, tmp_path) as (sample, port):
        (sonde,) = port.instruments
        for wipe in (True, False):
            assert_right(taken := sample(wipe))
            assert taken.wiped == wipe and not any(raw.reason for raw in taken.values.values())
        assert sonde.wipes == 1
        sonde.codes = [17, 54, 212, 2, 12, 211, 18, 22, 230]
        sonde.parameters = lambda: {17: -55.0, 54: 130000, 212: 7.21, 2: 70.43}
        assert {name: raw[:2] for name, raw in sample().values.items()} == {
            "temperature": (70.43, "F"),
            "do_mgl": (7.21, ""),
        }
        assert "time has not advanced" in sample().error


def test_an_exo_whose_wiper_never_reports_back_gives_suspect_values(tmp_path):
    with wired("exo", tmp_path, lambda r, request: [] if b"hwipes" in request else [r], wipe_s=0.5) as (sample, _):
        assert {raw.reason for raw in sample(wipe=True).values.values()} == {Reason.INSTRUMENT_WARNING}


def test_the_exo_modbus_list_is_written_once_and_keeps_what_was_there(tmp_path):
    with wired("exo_modbus", tmp_path, columns=["temperature", "do_mgl"]) as (sample, port):
        port.instruments[0].codes = [19, 1]
        assert_right(sample())
        assert_right(sample())
        assert port.instruments[0].codes == [19, 1, 212, 54]
        assert sum(request[1] == 16 for request in port.requests) == 1


def test_an_aqua_troll_is_woken_again_before_each_retry(tmp_path):
    lost = [1, 1]

    def lose_two_readings(reply, _):
        return [] if len(reply) > 5 and lost and lost.pop() else [reply]

    with wired("aqua_troll", tmp_path, lose_two_readings) as (sample, _):
        assert_right(sample())


def test_an_aqua_troll_that_stays_busy_says_so_and_an_unfitted_sensor_is_only_missing(tmp_path):
    with wired("aqua_troll", tmp_path, columns=["temperature", "ph"]) as (sample, port):
        (sonde,) = port.instruments
        sonde.settings = msgspec.structs.replace(sonde.settings, columns=["temperature"])
        assert list(sample().values) == ["temperature"]
        sonde.answer = lambda request: b"\x83\x06"
        assert "busy" in sample().error


@pytest.mark.parametrize("start", ["06 0001 001F", "10 1C00 0000 00"])  # Aqualabo; a Yosemitech Y520
def test_a_start_command_may_be_a_write(start, tmp_path):
    with wired("modbus", tmp_path, echoed, start=start, start_s=0) as (sample, _):
        assert_right(sample())


@pytest.mark.parametrize("sent_as", FLOAT_FORMATS[1:])
def test_a_float_in_another_byte_order_is_refused(sent_as, tmp_path):
    columns = [Channel(name="temperature", source=0), Channel(name="do_mgl", source=2)]
    with wired("modbus", tmp_path, water={"temperature": 22.25, "do_mgl": 7.5}, columns=columns) as (sample, port):
        (probe,) = port.instruments
        reordered = [msgspec.structs.replace(column, format=sent_as) for column in columns]
        probe.settings = msgspec.structs.replace(probe.settings, columns=reordered)
        assert [value.good for value in assessed(sample()).values()] == [None] * 2


def test_xdr_ids_are_told_apart_by_type(tmp_path):
    columns = [Channel(name="temperature", source="XDR:0"), Channel(name="air_pressure", source="XDR:P:0")]
    with wired("nmea", tmp_path, columns=columns) as (sample, _):
        assert_right(sample(), {"temperature": 14.5, "air_pressure": 1003.2})
    with wired("nmea", tmp_path, columns=[Channel(name="humidity", source="XDR:0")]) as (sample, _):
        assert "one of XDR:C:0, XDR:H:0, XDR:P:0" in sample().error


@pytest.mark.parametrize(
    ("name", "sentence", "value"),
    [("temperature", b"G,14.5,,0", 14.5), ("temperature", b"C,,C,0,H,40,P,0", None), ("humidity", b"H,40,P,0", 40)],
)
def test_a_bare_xdr_id_takes_its_only_type_and_never_a_neighbours_value(tmp_path, name, sentence, value):
    body = b"WIXDR," + sentence
    line = b"$%b*%b\r\n" % (body, checksum(body))
    with wired("nmea", tmp_path, lambda *_: [line], columns=[Channel(name=name, source="XDR:0")]) as (sample, _):
        assert assessed(sample())[name].value == value


@pytest.mark.parametrize(
    ("body", "source", "expected"),
    [
        # A capture from an Airmar, whose checksum is 23.
        (b"WIMDA,29.796,I,1.009,B,31.7,C,,,,,,,82.3,T,72.3,M,7.4,N,3.8,M", None, [3.8, 82.3, 31.7, 1009]),
        (b"WIMDA,29.796,I,,B,,C,,,,,,,,T,72.3,M,7.4,N,,M", None, [3.807, None, None, 1009.009]),
        (b"WIMWV,041.1,R,36.0,K,A", "MWV", [10, 41.1]),
        (b"WIMWV,041.1,T,01.0,N,A", "MWV", [0.514, 41.1]),
        (b"WIMWV,041.1,R,01.0,N,V", "MWV", [None, None]),
    ],
)
def test_nmea_weather_is_given_in_the_weathers_own_units(tmp_path, body, source, expected):
    names = ["wind_speed", "wind_direction", "air_temperature", "pressure"][: len(expected)]
    columns = [Channel(name=name, source=source and f"{source}:{name}") for name in names]
    line = b"$%b*%b\r\n" % (body, checksum(body))
    with wired("nmea", tmp_path, lambda *_: [line], columns=columns) as (sample, _):
        values = assessed(sample()).values()
    assert [value.good for value in values] == pytest.approx(expected, abs=1e-3)
    assert [value.unit for value in values] == ["m/s", "°", "°C", "hPa"][: len(expected)]


def test_the_example_mast_takes_its_values_from_their_places(tmp_path):
    places = [
        "sunlight",
        "r1",
        "r2",
        "r3",
        "wind_speed",
        "r4",
        "r5",
        "air_temperature",
        "r6",
        "pressure",
        "humidity",
        "r7",
        "r8",
        "r9",
        "r10",
        "r11",
        "r12",
        "r13",
    ]
    sent = dict.fromkeys(places, 7) | {"sunlight": 610, "wind_speed": 4.2, "air_temperature": 21.5}
    sent |= {"pressure": 101.3, "humidity": 0.82}
    with wired("sdi12_mast", tmp_path, water=sent, name="sonde") as (sample, port):
        (mast,) = port.instruments
        mast.settings = msgspec.structs.replace(mast.settings, columns=places)
        values = {name: value.good for name, value in assessed(sample()).items()}
    assert values == {"sunlight": 610, "wind_speed": 4.2, "air_temperature": 21.5, "pressure": 101.3, "humidity": 82}


def test_a_modbus_device_that_ignores_a_block_is_read_one_value_at_a_time(tmp_path):
    def ignores_blocks(reply, request):
        return [reply] if request[5:6] == b"\x02" else []

    columns = [Channel(name="temperature", source=0), Channel(name="do_mgl", source=2)]
    with wired("modbus", tmp_path, ignores_blocks, columns=columns) as (sample, port):
        assert_right(sample())
        port.requests.clear()
        assert_right(sample())
        assert [request[5] for request in port.requests if request] == [2, 2]


def test_a_full_exo_list_is_left_alone_if_it_lacks_only_the_time(tmp_path):
    with wired("exo_modbus", tmp_path, columns=["temperature"]) as (sample, port):
        (adapter,) = port.instruments
        adapter.codes = [1, *range(100, 131)]
        assert_right(sample())
        assert adapter.codes == [1, *range(100, 131)]


def test_a_board_that_reboots_when_its_port_opens_gets_advice_that_works(tmp_path):
    def rebooting(reply, _):
        return [reply] if time.monotonic() > opened_s + 1.5 else []

    for settle_s in (0, 2.5):
        opened_s = time.monotonic()
        with wired("line", tmp_path, rebooting, settle_s=settle_s) as (sample, _):
            taken = sample()
        if settle_s:
            assert_right(taken)
        else:
            assert "`settle_s = 2.5`" in taken.error


def test_ezo_oxygen_is_compensated_or_else_failed(tmp_path):
    with wired("ezo", tmp_path) as (sample, port):
        assert_right(sample())
        assert port.instruments[0].compensation == {"T": "21.35", "S": "28.41"}
    settings = Ezo(port=str(tmp_path / "port"), columns=["do_mgl"])
    with VirtualPort(tmp_path / "port", VIRTUAL["ezo"](settings, WATER.copy)), closing(Bus()) as bus:
        assert bus.sample(settings, Request({"temperature": 20})).values["do_mgl"].reason == Reason.UNCOMPENSATED


def test_nortek_velocity_is_upward_only_in_enu(tmp_path):
    in_beam_coordinates = b"$PNORI,4,Signature1000_100297,4,21,0.20,1.00,2*43\r\n"

    def beam(reply, _):
        yield b"".join(in_beam_coordinates if b"PNORI" in line else line for line in reply.splitlines(keepends=True))

    with wired("nmea", tmp_path, beam) as (sample, _):
        assert sample().values["vertical_velocity"].reason == Reason.INSTRUMENT_FAULT
    with wired("nmea", tmp_path, water=WATER | {"vertical_velocity": -32.77}) as (sample, _):
        assert sample().values["vertical_velocity"].reason == Reason.INSTRUMENT_FAULT


def test_a_stream_joined_mid_line_is_not_misread(tmp_path):
    settings = Line(port=str(tmp_path / "port"), columns=["temperature", "salinity"], timeout_s=5)
    with VirtualPort(tmp_path / "port") as port, closing(Bus()) as bus:
        threading.Timer(0.1, port.transmit, [b"1.35,28.41\r\n21.35,28.41\r\n", b""]).start()
        assert_right(bus.sample(settings, ASK))


@pytest.mark.parametrize("kind", ["modbus", "aqua_troll", "Yosemitech modbus"])
def test_against_a_pymodbus_server(kind, tmp_path):
    def words(value):
        return list(struct.unpack(">HH", struct.pack(">f", value)))

    blocks = {
        0: [2135, 0, *words(7.21)],
        128: [0] * 32,
        0x2600: list(struct.unpack(">6H", struct.pack("<3f", 21.35, 0.962, 7.21))),
        5450: [*words(70.43), 0, 2, 1, 0, 0],
        5583: [*words(7210), 0, 118, 20, 0, 0],
    }
    device = SimDevice(
        1, [SimData(start, values=values, datatype=DataType.REGISTERS) for start, values in blocks.items()]
    )
    ends = [tmp_path / "ours", tmp_path / "theirs"]
    loop = asyncio.new_event_loop()

    async def serve():
        server = ModbusSerialServer(device, port=str(ends[1]))
        await server.serve_forever(background=True)
        return server

    with process([tool("socat"), *(f"pty,raw,echo=0,link={end}" for end in ends)]), closing(Bus()) as bus:
        eventually(lambda: all(end.exists() for end in ends))
        threading.Thread(target=loop.run_forever, daemon=True).start()
        server = asyncio.run_coroutine_threadsafe(serve(), loop).result(10)
        settings = settings_of(
            kind,
            ends[0],
            timeout_s=3,
            **{"aqua_troll": {"columns": ["temperature", "do_mgl"]}, "modbus": {}}.get(kind, {"start": "06 0001 001F"}),
        )
        assert_right(bus.sample(settings, ASK))
        client = rtu.Client(bus.port, 1, 3)
        client.write_many(128, [1, 212, 0])
        assert client.read(128, 3) == [1, 212, 0]
        asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result(10)
        loop.call_soon_threadsafe(loop.stop)
