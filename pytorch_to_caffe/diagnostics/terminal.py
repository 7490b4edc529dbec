"""Text from a model or a file, as a terminal may show it."""

from rich.text import Text

from .wording import printable


def plain(text: str, style: str = "") -> Text:
    """Wrap text so that it is not read as markup, and cannot steer the terminal."""
    return Text(printable(text), style)
