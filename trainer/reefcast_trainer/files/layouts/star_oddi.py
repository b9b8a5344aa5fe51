"""Star-Oddi's `.DAT` files, whose numbered comment lines name the channels."""

import re

_CHANNEL = re.compile(r"(?m)^#(?:#[\t;]Series[\t;]\d+|\d+[\t;]Channel \d+:)[\t;]([^\t;\r\n]+)")
_DATE_FORM = re.compile(r"(?m)^#\d+[\t;]Date def\.:[\t;]([dmy]+\W[dmy]+\W[dmy]+)")
_FIRST_ROW = re.compile(r"(?m)^\d+([\t;]).*")
_HEADER_CHARACTERS = 20_000


def is_star_oddi(text: str) -> bool:
    return text.startswith("#") and bool(_CHANNEL.search(text[:_HEADER_CHARACTERS]))


def as_csv(text: str) -> str:
    first = _FIRST_ROW.search(text)
    if first is None:
        return ""
    header = text[: first.start()]
    separator = first[1]
    date = f"Date ({form[1]})" if (form := _DATE_FORM.search(header)) else "Date"
    has_own_time = ":" not in first[0].split(separator)[1]
    channels = [name.replace("Conduct(", "Conductivity(") for name in _CHANNEL.findall(header)]
    return (
        separator.join(["Number", date, *(["Time"] if has_own_time else []), *channels]) + "\n" + text[first.start() :]
    )
