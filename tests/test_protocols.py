"""The parsers, on bytes alone. The vectors are from standards, makers' manuals and public captures."""

import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reefcast.core.flags import Reason
from reefcast.errors import InstrumentError
from reefcast.sensors import aqua_troll, exo, ezo, line, nmea, registers, rtu, sdi12
from reefcast.sensors.port import take_line

READ_SLOT_0 = bytes.fromhex("01 03 01 80 00 02 C4 1F")
SLOT_0 = bytes.fromhex("01 03 04 CC CD 41 AA E4 B3")


@pytest.mark.parametrize(
    ("page", "values"),
    [
        (b"0+3.14OqZ", [3.14]),
        (b"0+3.14+2.718+1.414Ipz", [3.14, 2.718, 1.414]),
        (b"0+1.11+2.22+3.33+4.44+5.55+6.66I]q", [1.11, 2.22, 3.33, 4.44, 5.55, 6.66]),
        (b"0AP@", []),
    ],
)
def test_sdi12_published_pages(page, values):
    assert sdi12.parse_page(page, b"0", crc=True) == values


def test_sdi12_captured_exchanges():
    assert sdi12.parse_announcement(b"10617", b"1", concurrent=False) == (61, 7)
    assert sdi12.parse_announcement(b"100103", b"1", concurrent=True) == (1, 3)
    assert sdi12.parse_page(b"1-325+10", b"1", crc=False) == [-325, 10]
    assert sdi12.parse_identity(b"113IN-SITU LT500 306 0000525528", b"1") == "13IN-SITU LT500 306 0000525528"


def test_a_crc_may_end_in_del():
    assert sdi12.parse_page(b"0+21.20+8.01Ap\x7f", b"0", crc=True) == [21.2, 8.01]
    assert sdi12.parse_page(b"0+21.20+8.01Ap", b"0", crc=True) is None


@pytest.mark.parametrize("page", [b"8+0.001+1.699", b"+0.001", b"9+1.2.3", b"9+1234567890", b"9+", b"9+1e5", b"91.5+2"])
def test_a_cut_or_malformed_page_is_no_data(page):
    assert sdi12.parse_page(page, b"9", crc=False) is None


@pytest.mark.parametrize(
    ("reply", "count", "values"),
    [
        (b"7.82", 1, [7.82]),
        (b"7.82,96.1", 2, [7.82, 96.1]),
        (b"7.82", 2, None),
        (b"no output", 1, None),
        (b"0.00,0( &", 2, None),
    ],
)
def test_ezo_replies(reply, count, values):
    assert ezo.parse_reading(reply, count) == values
    assert ezo.parse_outputs(b"?,O,%,mg") == ezo.parse_outputs(b"?O,mg,%") == {"%", "MG"}


def test_modbus_frames_and_captured_words():
    assert rtu.request_frame(1, 3, 384, 2) == READ_SLOT_0
    assert registers.decode(rtu.parse_reply(SLOT_0, READ_SLOT_0, False), "float32_swapped") == 21.35
    assert registers.decode([0x4240, 0x4857], "float32_swapped") == 220425
    with pytest.raises(rtu.Refused):
        rtu.parse_reply(bytes.fromhex("01 83 02 C0 F1"), READ_SLOT_0, False)


@pytest.mark.parametrize(
    ("suffix", "order"), [("", "ABCD"), ("_swapped", "CDAB"), ("_reversed", "DCBA"), ("_bytes_swapped", "BADC")]
)
@given(number=st.integers(-(2**20), 2**20))
def test_each_byte_order(suffix, order, number):
    for kind, code in (("float32", ">f"), ("int32", ">i")):
        named = dict(zip("ABCD", struct.pack(code, number)))
        words = list(struct.unpack(">HH", bytes(named[letter] for letter in order)))
        assert registers.decode(words, kind + suffix) == number and registers.encode(number, kind + suffix) == words


def test_sdi12_takes_nine_digits():
    assert sdi12.parse_page(b"0+50.7630041-001.539920", b"0", crc=False) == [50.7630041, -1.53992]


def test_an_echo_is_no_reply():
    stream = READ_SLOT_0 + SLOT_0
    assert [rtu.parse_reply(stream[:n], READ_SLOT_0, True) for n in range(len(stream) + 1)] == [None] * len(stream) + [
        [0xCCCD, 0x41AA]
    ]
    write = bytes.fromhex("01 06 00 01 00 01 19 CA")
    assert rtu.parse_reply(write, write, echoes=True) is None
    assert rtu.parse_reply(write + write, write, echoes=True) == rtu.parse_reply(write, write, echoes=False) == []


def test_a_failed_aqua_troll_sensor_is_not_anoxia():
    assert aqua_troll.parse_block([0x41AC, 0, 0, 1, 1, 0, 0], 1, False) == (21.5, "C", 0)
    assert aqua_troll.parse_block([0, 0, 3, 117, 20, 0, 0], 20, False).reason == Reason.INSTRUMENT_FAULT
    assert aqua_troll.parse_block([0, 0, 7, 117, 20, 0, 0], 20, False) is None
    with pytest.raises(InstrumentError, match="parameter 1, not 12"):
        aqua_troll.parse_block([0x41AC, 0, 0, 1, 1, 0, 0], 12, False)


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        (b"$YXMTW,15.2,C*14", {"MTW": 15.2}),
        (b"$RAMTW,,C*1E", {}),
        (b"\\s:x*00\\$IIDBT,035.53,f,010.83,M,005.85,F*23", {"DBT": 10.83}),
        (b"$IIDBT,,,,,,*52", {}),
        (b"$IIDPT,4.1,-1.0*69", {"DPT": 4.1}),
        (b"$YDXDR,C,6.2,C,Sea_T,H,59.5,P,ENV_INSIDE_H,C,15.6,C,ENV_INSIDE_T*2A", {"XDR:C:Sea_T": 6.2, "XDR:H:ENV_INSIDE_H": 59.5, "XDR:C:ENV_INSIDE_T": 15.6}),
        (b"$YXXDR,C,29.9,C*7F", {"XDR:C:C": 29.9}),
        (b"$PNORC,073010,050000,2,0.15,-0.16,-0.02,0.22,138.1,C,76,71,74,,,*3D", {"PNORC:2": -0.02}),
    ],
)  # fmt: skip
def test_nmea_public_sentences(sentence, expected):
    assert {source: raw.value for source, raw in nmea.measurements(nmea.parse_sentence(sentence)).items()} == expected


def test_gps_time_needs_a_valid_and_recent_fix():
    fields = nmea.parse_sentence(b"$GPRMC,085412.000,A,5222.3198,N,00454.5784,E,0.58,251.34,030414,,,A*65")
    assert nmea.gps_time(fields) is None  # 2014: a receiver that has rolled over
    fields[9] = "010726"
    assert nmea.gps_time(fields) == 1782896052
    fields[2] = "V"
    assert nmea.gps_time(fields) is None


def test_the_published_sea_bird_line():
    names = ["temperature", "conductivity", "depth", "skip", "skip"]
    text = b"24.8339,  0.97795,   -9.262, 07 Jan 2000, 04:51:39"
    assert line.parse_line(text, ",", names) == {
        "temperature": 24.8339,
        "conductivity": 0.97795,
        "depth": -9.262,
    }
    assert line.parse_line(text[9:], ",", names) is None


@given(st.binary(max_size=80) | st.text("0123456789+-.,$*eE #\r\n", max_size=60).map(str.encode))
def test_no_bytes_crash_a_parser(data):
    for result in (sdi12.parse_page(data, b"0", False), exo.parse_numbers(data), ezo.parse_reading(data, 2)):
        assert all(abs(value) < float("inf") for value in result or [])
    assert set(line.parse_line(data, ",", ["a", "b"]) or {}) <= {"a", "b"}
    assert sdi12.parse_announcement(data, b"0", True) is None or len(data) == 6
    with suppress(rtu.Refused):
        assert len(rtu.parse_reply(data, READ_SLOT_0, False) or [0, 0]) == 2
    for kind in (b"YXMTW,", b"IIDBT,", b"YXXDR,", b"PNORC,", b"PNORS,", b"GPRMC,"):
        if fields := nmea.parse_sentence(b"$%b*%b" % (kind + data, nmea.checksum(kind + data))):
            assert nmea.gps_time(fields) is None
            assert all(abs(raw.value) < float("inf") for raw in nmea.measurements(fields).values())


@given(st.lists(st.integers(-99999, 99999), min_size=2, max_size=5), st.data())
def test_lost_bytes_never_slide_a_value_into_another_column(numbers, data):
    values = [number / 100 for number in numbers]

    def cut(frame):
        start = data.draw(st.integers(0, len(frame) - 1))
        return frame[:start] + frame[start + data.draw(st.integers(1, 8)) :]

    body = b"0" + b"".join(b"%+.2f" % value for value in values)
    assert sdi12.parse_page(body + sdi12.crc_text(body), b"0", True) == values
    assert sdi12.parse_page(cut(body + sdi12.crc_text(body)), b"0", True) is None
    assert rtu.parse_reply(cut(SLOT_0), READ_SLOT_0, False) is None
    # With no checksum a digit can be lost unseen, but then only in the one cell that was hit.
    names = [f"c{i}" for i in range(len(values))]
    found = line.parse_line(cut(b",".join(b"%.2f" % value for value in values)), ",", names) or {}
    assert sum(found.get(name, value) != value for name, value in zip(names, values)) <= 1


@given(st.lists(st.binary(min_size=1, max_size=9), max_size=30))
def test_lines_do_not_depend_on_how_bytes_arrive(pieces):
    buffer = bytearray()
    lines = []
    for piece in [*pieces, b"\rtail\r\n"]:
        buffer += piece
        while found := take_line(buffer):
            lines.append(found)
    assert lines == [*filter(None, b"".join(pieces).replace(b"\r", b"\n").split(b"\n")), b"tail"]
