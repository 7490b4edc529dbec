"""Reads the pages of the manual: their examples, links, headings and inline code."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]


@dataclass(frozen=True)
class Example:
    page: Path
    line: int
    """The line of its opening fence."""
    language: str
    text: str


class Page:
    def __init__(self, path):
        self.path = path
        self.blocks = MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))
        self.spans = [span for block in self.blocks for span in block.children or ()]

    @property
    def examples(self):
        fences = (block for block in self.blocks if block.type in ("fence", "code_block"))
        return [Example(self.path, one.map[0] + 1, one.info, one.content) for one in fences]

    @property
    def links(self):
        targets = (span.attrs.get("href") or span.attrs.get("src") for span in self.spans)
        return [target for target in targets if target]

    @property
    def inline_code(self):
        return [span.content for span in self.spans if span.type == "code_inline"]

    @property
    def anchors(self):
        """The headings, spelt as GitHub spells them in a link."""
        starts = (i for i, block in enumerate(self.blocks) if block.type == "heading_open")
        titles = (self.blocks[i + 1].content.lower() for i in starts)
        return {re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles}
