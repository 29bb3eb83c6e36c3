"""Parts of reasons and messages."""

_QUOTED_CHARACTERS = 40


def quoted(title: str) -> str:
    return f"“{title}”" if len(title) <= _QUOTED_CHARACTERS else f"“{title[: _QUOTED_CHARACTERS - 1].rstrip()}…”"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
