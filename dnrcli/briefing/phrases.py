"""Parts of reasons and messages."""

_QUOTED_CHARACTERS = 40


def quoted(title: str) -> str:
    """In quotation marks, and cut short if it is long."""
    if len(title) <= _QUOTED_CHARACTERS:
        return f"“{title}”"
    start = title[: _QUOTED_CHARACTERS - 1].rstrip()
    return f"“{start}…”"


def counted(count: int, one: str, many: str = "") -> str:
    """As in `1 feed` and `1,200 feeds`. Give `many` if the plural is not made with an s."""
    plural = many or f"{one}s"
    noun = one if count == 1 else plural
    return f"{count:,} {noun}"
