"""What results look like in Python and in a notebook."""

import html
from dataclasses import dataclass, field
from typing import Any

from .files import Inputs, save_text
from .programs import PathLike

Json = dict[str, Any]


def make_table(rows: list[Json]) -> Any:
    """A pandas DataFrame, or the rows themselves where there is no pandas."""
    try:
        import pandas
    except ImportError:
        return rows
    return pandas.DataFrame(rows)


@dataclass(frozen=True, repr=False)
class Page:
    """A self-contained HTML report."""

    html: str
    inputs: Inputs = field(default=frozenset(), compare=False)

    def save(self, path: PathLike) -> None:
        save_text(path, self.html, self.inputs)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        style = "width:100%;height:720px;border:0"
        page = html.escape(self.html)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
