"""Parts of reasons and messages."""

_QUOTED_CHARACTERS = 40  # the longest title that is quoted whole


def quoted(title: str) -> str:
    """The title in quotation marks. A long title is cut, and ends with an ellipsis."""
    if len(title) <= _QUOTED_CHARACTERS:
        return f"“{title}”"
    start = title[: _QUOTED_CHARACTERS - 1].rstrip()
    return f"“{start}…”"


def counted(count: int, one: str, many: str = "") -> str:
    """As in `1 feed` and `1,200 feeds`. Give `many` if the plural is not made with an s."""
    plural = many or f"{one}s"
    noun = one if count == 1 else plural
    return f"{count:,} {noun}"
