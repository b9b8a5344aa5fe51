"""A file's own quality columns: which value each judges, and what its codes mean."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from reefcast.core.arrays import Array
from reefcast.core.units import unit_key
from reefcast_trainer.files import names
from reefcast_trainer.files.table import Cells, Table

_WORD = r"qartod|qaqc|quality|qualifiers?|qualite|qualitat|kwaliteit|calidad|qual|qcode|qc|qa|qf|flags?"
_SUFFIX = r"(?:agg|code|control|flag|level|status|identifier|indicator|id|cd)*s?"
_OF_THE_ROW = re.compile(
    rf"(?:data|result|measure|record|sample|value)*(?:{_WORD}|grade|problem|approval|status|validity|symbol){_SUFFIX}"
    r"|frecord|timetrusted"
)
_HAS_WORD = re.compile(rf"(?i)(?<![a-z])(?:{_WORD})(?![a-z])|^f_|_cd$|(?<=[a-z])(?-i:Flag|QC|Qual)")
_BAD_WORDS = (
    r"bad|fail(ed|ure)?|reject(ed)?|invalid|missing|no data|nodata|unusable|error|erroneous|malfunction|"
    r"equip|eqp|mnt|maint|not (?:valid|ok|good|usable)"
)
_SUSPECT_WORDS = r"suspect|questionable|doubtful|poor|unreliable|probably bad|potentially correctable"
_GOOD_WORDS = (
    r"|a|p|v|e|a e|p e|ok|pass(ed)?|(probably )?good( data)?|valid(ated)?|verified|approved|accepted|final|"
    r"historical|provisional|preliminary|working|unchecked|not evaluated|unknown|estimated|no qc performed|none|nan?"
)
_QARTOD = {"0": "good", "1": "good", "2": "good", "3": "suspect", "4": "bad", "9": "bad"}
_UNUSABLE = {("grade", "-2"), ("dataflag", "N"), ("dataflag", "v")}  # Aquarius's and CDEC's
_MAX_LISTED = 8
_LEAST_ZEROS = 3


class Verdicts(NamedTuple):
    """Of one quality column. The arrays are (row,)."""

    is_bad: Array
    is_suspect: Array
    account: str  # what the column holds, and what became of each code
    has_unknown_codes: bool


def _bare(header: str) -> str:
    return header.partition(" (")[0]


def _is_general(header: str) -> bool:
    return bool(_OF_THE_ROW.fullmatch(unit_key(header.partition("/")[0])))


def is_quality(header: str) -> bool:
    if unit_key(header) == "waterquality":  # a verdict on the water, and not on the reading
        return False
    return _is_general(header) or bool(_HAS_WORD.search(_bare(header)))


def _is_named_for(flag_header: str, header: str) -> bool:
    name = unit_key(_bare(header))
    return bool(
        name and re.fullmatch(rf"(f|(?:{_WORD})+){name}|{name}((?:{_WORD})+{_SUFFIX}|cd)", unit_key(_bare(flag_header)))
    )


def _judged_by(column: int, headers: list[str], quality_columns: set[int]) -> list[int]:
    """The column that it names, however that is spelt; or else the one to its left."""
    others = {other: header for other, header in enumerate(headers) if other not in quality_columns}
    if named := [other for other, header in others.items() if _is_named_for(headers[column], header)]:
        return named[:1]
    subject = re.sub(r"(?i)(?<![a-z])(agg|code|control)(?![a-z])", "", _HAS_WORD.sub("", _bare(headers[column])))
    if quantities := names.quantities_of(subject):
        alike = [other for other, header in others.items() if quantities & names.quantities_of(header)]
    else:
        key = unit_key(subject)
        alike = [other for other, header in others.items() if len(key) > 2 and unit_key(header).startswith(key)]
    left_is_another = quantities and names.quantities_of(headers[column - 1])
    return alike if column - 1 not in alike and (alike or left_is_another) else [column - 1]


class QualityColumns:
    def __init__(self, table: Table) -> None:
        headers = table.headers
        found = [column for column, header in enumerate(headers) if column not in table.parts and is_quality(header)]
        found = [
            column
            for column in found
            if not re.fullmatch(r"(agency|tz|parm|parameter|stat)_cd", headers[column].lower())
        ]
        self._table = table
        self._own: dict[int, list[int]] = {}  # by the column that they judge
        self.of_the_row: list[int] = []
        for column in found:
            header = headers[column]
            if _is_general(header) and headers.count(header) == 1:
                self.of_the_row.append(column)
            else:
                for judged in _judged_by(column, table.own_headers, set(found)):
                    self._own.setdefault(judged, []).append(column)

    def own(self, column: int) -> list[int]:
        """Those that judge it alone. In a table of parameters, a row's are its value's."""
        part = self._table.parts.get(column)
        return [*self._own.get(part.value_column, []), *self.of_the_row] if part else self._own.get(column, [])

    def of(self, column: int) -> tuple[int, ...]:
        """Its own first."""
        return tuple(dict.fromkeys([*self.own(column), *self.of_the_row]))


def _meaning(code: str, key: str, is_qartod: bool) -> str:
    """`key` is the `unit_key` of the column's header."""
    if cdmo := re.match(r"<(-?\d)>", code):
        return "bad" if int(cdmo[1]) < 0 else "suspect" if cdmo[1] == "1" else "good"
    if is_qartod and code in _QARTOD:
        return _QARTOD[code]
    is_no_data = code == "255"  # Hydstra's and WISKI's, which most water agencies run
    is_unusable = (key.removesuffix("code"), code) in _UNUSABLE
    words = " ".join(re.findall(r"[a-z]+", code.lower()))
    if words in ("true", "false") and re.search("valid|trusted", key):  # under "flag", either could be the bad one
        return "good" if words == "true" else "bad"
    if re.match(r"not? (err|missing|reject|bad|fail|suspect)", words):
        return "good"
    if re.search(rf"\b({_SUSPECT_WORDS})\b", words):
        return "suspect"
    if is_no_data or is_unusable or (re.search(rf"\b({_BAD_WORDS})\b", words)):
        return "bad"
    return "good" if re.fullmatch(_GOOD_WORDS, words) and (words or not code.strip("-{} ")) else "unknown"


def judge(header: str, flags: Cells, values: Array) -> Verdicts:
    """Only the rows that have a value count."""
    key = unit_key(_bare(header))
    codes = flags.texts.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    if is_cdmos := header.lower().startswith("f_"):  # whose letters only give a reason, or a comment
        codes = codes.str.replace(r"^<?\s*(-?\d)\b.*", r"<\1>", regex=True).str.replace(r"^\{.*\}$", "", regex=True)
    of_text, distinct = pd.factorize(codes)
    of_row = flags.codes.astype(np.intp)  # each row's text. Rows are many, so they are counted by text first
    has_value = ~np.isnan(values)

    def count(rows: Array) -> Array:
        by_text = np.bincount(of_row[rows], minlength=len(of_text))
        return np.bincount(of_text, by_text, len(distinct)).astype(int)

    counts = count(has_value)
    zeros = count(values == 0)
    used = [str(code) for code in distinct[counts > 0]]
    # Where 4 is not bad and 9 not missing, as in Hydstra's codes, the column is called "quality".
    is_qartod = bool(re.search("qc|qartod", key) or ("flag" in key and set(used) <= {"", *_QARTOD}))
    meanings = np.array([_meaning(str(code), key, is_qartod) for code in distinct], object)
    is_filler = (meanings == "unknown") & (zeros == counts) & (counts >= _LEAST_ZEROS) & (counts < counts.sum())
    meanings[is_filler & distinct.str.isdecimal()] = "bad"  # a word or a "<" beside zeros may mark true anoxia
    fates = {"good": "", "suspect": ", suspect and kept", "bad": ", dropped", "unknown": ", not known and kept"}
    listed = sorted(np.flatnonzero(counts).tolist(), key=lambda code: (meanings[code] == "good", -counts[code]))
    account = ", ".join(
        f"{distinct[code][:30] or 'nothing'} ({counts[code]}{fates[meanings[code]]})" for code in listed[:_MAX_LISTED]
    )
    account += f" and {len(listed) - _MAX_LISTED} more" if len(listed) > _MAX_LISTED else ""
    if is_cdmos and "unknown" not in meanings[counts > 0]:
        account = ""  # one scheme for every station and year, so the count of dropped values says all
    kept = meanings[(counts > 0) & (meanings != "bad")]
    has_unknown_codes = "unknown" in kept and len(kept) > 1  # one code for all tells no value from another
    is_bad, is_suspect = ((meanings == meaning)[of_text].take(of_row) for meaning in ("bad", "suspect"))
    return Verdicts(is_bad, is_suspect, account, has_unknown_codes)
