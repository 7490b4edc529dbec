"""A table that fits the terminal, and shows names only as text."""

from __future__ import annotations

from dataclasses import dataclass

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from ..diagnostics.terminal import plain
from ..diagnostics.wording import printable

Cells = dict[str, str]
"""One row, by heading."""

_FIGURES = {
    *("Count", "Params", "MACs", "Memory", "On CPU", "Error", "Cosine", "ms", "Share"),
    *("Bytes in", "Bytes out", "Bits", "Position", "SNR dB", "Blame"),
}
_LEAST_NEEDED_FIRST = (
    *("Cosine", "Call", "Absorbed", "Memory", "Source", "Layers", "Params", "Shape"),
    *("Learnt", "Range", "Position", "Bits", "MACs", "Share", "Type"),
)
_GAP = 2


@dataclass
class Sheet:
    """A table that leaves out columns where they would not fit, rather than cut names short."""

    rows: list[Cells]
    footer: Cells
    alarming: list[bool]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        widths = {
            heading: max(map(cell_len, [heading, self.footer.get(heading, ""), *cells]))
            for heading in self.rows[0]
            if any(cells := [printable(row[heading]) for row in self.rows])
        }
        left_out = []
        for heading in _LEAST_NEEDED_FIRST:
            if heading in widths and sum(widths.values()) + _GAP * len(widths) > options.max_width:
                del widths[heading]
                left_out.append(heading)
        table = Table(box=box.SIMPLE, show_edge=False, show_footer=True, padding=(0, 1, 0, 0))
        for heading in widths:
            table.add_column(
                heading,
                self.footer.get(heading, ""),
                justify="right" if heading in _FIGURES else "left",
                no_wrap=heading in _FIGURES,
                overflow="fold",
            )
        for row, alarming in zip(self.rows, self.alarming, strict=True):
            table.add_row(*(plain(row[h]) for h in widths), style="red" if alarming else None)
        yield Text()
        yield table
        if left_out:
            yield Text(f"A wider terminal or a saved report adds: {', '.join(left_out)}.", "dim")
