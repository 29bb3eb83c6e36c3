"""How models and tags from dnr 0.1 describe their tokenizer."""


def upgraded_tokenizer(stored: dict[str, str | None] | None) -> dict[str, str | None]:
    """The contents of `tokenizer.json`. `stored` is None for format 1, which has no such file.

    Format 1 knew only English and Chinese. A tokenizer whose language is None splits text as format 1 did.
    """
    return {"language": None} if stored is None else stored
