"""Showing text that came from a candidate or a file."""


def printable(text: str) -> str:
    """With everything that a terminal would act on, or XML refuse, spelt out as in Python: `\\x1b`."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """So that it cannot start a line of its own, which might read as a verdict."""
    return printable(" ".join(text.splitlines()))
