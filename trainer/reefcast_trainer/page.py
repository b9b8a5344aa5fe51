"""One self-contained HTML report."""

import base64
import io
from pathlib import Path

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from reefcast.durable import replacing
from reefcast.errors import UserError
from reefcast.outlets.csv_file import as_text
from reefcast.outlets.files import FORMATS


class Page:
    def __init__(self, title: str, lead: str) -> None:
        self._title = title
        self._lead = lead
        self._blocks: list[tuple[str, object]] = []

    def section(self, heading: str, text: str = "") -> None:
        self._blocks += [("heading", heading), ("text", text)]

    def table(self, table: pd.DataFrame) -> None:
        self._blocks.append(
            ("table", table.to_html(float_format="{:.4g}".format, na_rep="", border=0, index_names=False))
        )

    def figure(self, figure: Figure, caption: str) -> None:
        image = io.BytesIO()
        figure.savefig(image, format="png", dpi=90)
        self._blocks.append(("figure", (base64.b64encode(image.getvalue()).decode(), caption)))

    def write(self, path: Path) -> None:
        template = jinja2.Template(Path(__file__).with_name("page.html").read_text("utf-8"), autoescape=True)
        with replacing(path) as draft:
            draft.write_text(template.render(title=self._title, lead=self._lead, blocks=self._blocks), "utf-8")


def report_folder(path: Path) -> Path:
    if path.suffix and path.suffix.lower() in FORMATS and not path.is_dir():
        raise UserError(f"--out is a folder here, for several files; give it a name without {path.suffix}")
    return path


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Names come from users' files, so none may run as a formula."""
    safe = table.rename(columns=lambda name: as_text(str(name)))
    for column in safe.select_dtypes(exclude="number"):
        safe[column] = safe[column].map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    with replacing(path) as draft:
        safe.to_csv(draft, index=False, float_format="%.6g")
