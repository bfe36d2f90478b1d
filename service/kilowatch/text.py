"""Text from outside, on its way to a person."""


def printable(text: str, max_length: int = 200) -> str:
    """On one line, with no escape sequence, change of direction or other control character."""
    shown = "".join(letter if letter.isprintable() else "\ufffd" for letter in text[:max_length])
    return shown + "\u2026" * (len(text) > max_length)
