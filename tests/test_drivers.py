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
from support import eventually, process, tool

from reefcast.commands.init import example_of
from reefcast.config import Config
from reefcast.quality.assess import assess
from reefcast.quality.checks import Reason
from reefcast.quality.ring import Ring
from reefcast.sensors.bus import DRIVERS, Bus
from reefcast.sensors.settings import Channel, Ezo, Line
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
KINDS = [*DRIVERS, "streamed line"]
CHECKSUMMED = ["sdi12", "exo_modbus", "aqua_troll", "modbus", "nmea"]


def settings_of(kind, link, **changes):
    settings = read_toml(example_of(kind.split()[-1]), Config).instrument[-1]
    streams = kind in ("nmea", "streamed line")
    quick = {
        "settle_s": 0,
        "wipe_s": 0.2,
        "sample_s": 0,
        "wake_s": 0,
        "wake": "",
        "timeout_s": 2.0 if streams else 0.6,
    }
    quick = {key: value for key, value in quick.items() if hasattr(settings, key)}
    quick |= {"port": str(link), "framing": "8N1"} | ({"poll": None} if kind == "streamed line" else {})
    return msgspec.structs.replace(settings, **quick | changes)


class Spoilt(VirtualPort):
    def __init__(self, link, instrument, spoil):
        super().__init__(link, instrument)
        self.spoil, self.requests = spoil, []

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
        yield (lambda elapsed_s=0: bus.sample(settings, WATER, elapsed_s)), port


def assert_right(sample, water=WATER):
    assert sample.error is None
    names = [channel.name for channel in sample.instrument.channels]
    values = assess(sample, 0, Ring(), names, False)
    assert {name: values[name].good for name in names} == pytest.approx({name: water[name] for name in names}, abs=1e-3)


def byte_by_byte(reply, _):
    for byte in reply:
        yield bytes([byte])
        time.sleep(0.0003)


def late(reply, _):
    time.sleep(0.05 * bool(reply))
    yield reply


def noisy(reply, _):
    yield b"\x00\xfe\x13junk\r\n" * bool(reply) + reply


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
    broken, done = threading.Event(), threading.Event()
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
def test_field_report_1_unplugged_and_back_under_another_name(kind, tmp_path):
    settings = settings_of(kind, tmp_path / "port")
    with closing(Bus()) as bus:
        assert "does not exist" in bus.sample(settings, WATER, 0).error
        with VirtualPort(tmp_path / "port", VIRTUAL[settings.driver](settings, lambda: WATER)):
            assert_right(bus.sample(settings, WATER, 0))
        with VirtualPort(tmp_path / "port", VIRTUAL[settings.driver](settings, lambda: WATER)) as port:
            assert_right(bus.sample(settings, WATER, 0))
            port.transmit = lambda reply, request: VirtualPort.transmit(port, reply[:3], request)
            midway = threading.Thread(target=lambda: setattr(port, "result", bus.sample(settings, WATER, 0)))
            midway.start()
            time.sleep(0.1)
        midway.join()
        assert port.result.values == {} and bus.port is None


def test_field_report_2_a_second_reader_is_told_who_has_the_port(tmp_path):
    with wired("sdi12", tmp_path) as (sample, _):
        assert_right(sample())
        assert f"busy: process {os.getpid()}" in Bus().sample(settings_of("sdi12", tmp_path / "port"), {}, 0).error
        assert_right(sample())


def test_field_reports_3_and_4_a_short_page_is_asked_for_again(tmp_path):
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
            assert_right(bus.sample(settings, {}, 0), water)


def test_sdi12_notices_another_sensor_or_count(tmp_path):
    with wired("sdi12", tmp_path) as (sample, port):
        assert_right(sample())
        (sensor,) = port.instruments
        sensor.settings = msgspec.structs.replace(sensor.settings, columns=["ph", "temperature"])
        assert "sent 2 values, but `channels` lists 7" in sample().error
        sensor.identity = b"13IN-SITU LT500 306"
        assert "is now '13IN-SITU" in sample().error


@pytest.mark.parametrize("usual_s", [0.03, 0.75])
def test_field_report_6_a_late_reply_is_not_taken_for_the_next(tmp_path, usual_s):
    delays = [0.75]

    def hold(reply, _):
        time.sleep(delays.pop() if delays else usual_s)
        yield reply

    columns = [Channel(name="temperature", source=0), Channel(name="salinity", source=2)]
    with wired("modbus", tmp_path, hold, columns=columns) as (sample, _):
        assert_right(sample())


@pytest.mark.parametrize("kind", ["exo", "exo_modbus"])
def test_exo_wipes_on_schedule_follows_its_list_and_rejects_a_repeat(kind, tmp_path):
    with wired(kind, tmp_path) as (sample, port):
        (sonde,) = port.instruments
        for hour in range(8):
            assert_right(sample(3600 * hour))
        assert sonde.wipes == 2
        sonde.parameters = lambda: {17: -55.0, 54: 130000, 212: 7.21, 2: 70.43}
        assert {name: raw[:2] for name, raw in sample().values.items()} == {
            "temperature": (70.43, "F"),
            "do_mgl": (7.21, ""),
        }
        assert "time has not advanced" in sample().error


def test_ezo_oxygen_is_compensated_or_else_failed(tmp_path):
    with wired("ezo", tmp_path) as (sample, port):
        assert_right(sample())
        assert port.instruments[0].compensation == {"T": "21.35", "S": "28.41"}
    settings = Ezo(port=str(tmp_path / "port"), columns=["do_mgl"])
    with VirtualPort(tmp_path / "port", VIRTUAL["ezo"](settings, WATER.copy)), closing(Bus()) as bus:
        assert bus.sample(settings, {"temperature": 20}, 0).values["do_mgl"].reason == Reason.UNCOMPENSATED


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
        assert_right(bus.sample(settings, {}, 0))


@pytest.mark.parametrize("kind", ["modbus", "aqua_troll"])
def test_against_a_pymodbus_server(kind, tmp_path):
    def words(value):
        return list(struct.unpack(">HH", struct.pack(">f", value)))

    blocks = {
        0: [2135, 0, *words(7.21)],
        5450: [*words(70.43), 0, 2, 1, 0, 0],
        5583: [*words(7210), 0, 118, 20, 0, 0],
    }
    device = SimDevice(
        1, [SimData(start, values=values, datatype=DataType.REGISTERS) for start, values in blocks.items()]
    )
    ends, loop = [tmp_path / "ours", tmp_path / "theirs"], asyncio.new_event_loop()

    async def serve():
        server = ModbusSerialServer(device, port=str(ends[1]))
        await server.serve_forever(background=True)
        return server

    with process([tool("socat"), *(f"pty,raw,echo=0,link={end}" for end in ends)]), closing(Bus()) as bus:
        eventually(lambda: all(end.exists() for end in ends))
        threading.Thread(target=loop.run_forever, daemon=True).start()
        server = asyncio.run_coroutine_threadsafe(serve(), loop).result(10)
        settings = settings_of(
            kind, ends[0], timeout_s=3, **{} if kind == "modbus" else {"columns": ["temperature", "do_mgl"]}
        )
        assert_right(bus.sample(settings, {}, 0))
        asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result(10)
        loop.call_soon_threadsafe(loop.stop)
