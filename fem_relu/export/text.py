"""Keep a user's names as text, whatever they hold."""

from html import escape


def plain(text: str) -> str:
    """The text with control characters spelt out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def xml_text(text: str) -> str:
    """The text for an XML attribute, in ASCII."""
    return escape(plain(text)).encode("ascii", "xmlcharrefreplace").decode()


def cell_text(text: str) -> str:
    """The text for a cell of a spreadsheet, which would run one that starts like a formula."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + plain(text)
