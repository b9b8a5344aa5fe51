"""A table in a web page, as In-Situ's instruments write and as some portals call `.xls`."""

import csv
import io
import re
from html.parser import HTMLParser


class _Rows(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[list[str]] = []
        self._is_in_cell = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th") and self.rows:
            self.rows[-1].append("")
            self._is_in_cell = True
        elif tag == "br":
            self.handle_data(" ")

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th", "tr", "table"):
            self._is_in_cell = False

    def handle_data(self, data: str) -> None:
        if self._is_in_cell and self.rows[-1]:
            self.rows[-1][-1] += data


def is_web_page(text: str) -> bool:
    return bool(re.match(r"\s*<(!doctype html|html|table|\?xml[^>]*>\s*<(!doctype )?html)", text[:1000], re.I))


def as_csv(text: str) -> str:
    parser = _Rows()
    parser.feed(text)
    table = io.StringIO()
    csv.writer(table).writerows([" ".join(cell.split()) for cell in row] for row in parser.rows)
    return table.getvalue()
