"""Parts of a reason, which must stay short."""

_QUOTED_CHARACTERS = 40


def quoted(title: str) -> str:
    return f"“{title}”" if len(title) <= _QUOTED_CHARACTERS else f"“{title[: _QUOTED_CHARACTERS - 1].rstrip()}…”"
