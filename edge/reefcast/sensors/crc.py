"""The CRC that SDI-12 and Modbus share, but for its starting value."""


def crc16(data: bytes, start: int) -> int:
    for byte in data:
        start ^= byte
        for _ in range(8):
            start = start >> 1 ^ (0xA001 if start & 1 else 0)
    return start
