"""Text from outside, such as a group's name, must neither break a line nor steer a terminal."""


def printable(text: str) -> str:
    """The text with control characters spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
