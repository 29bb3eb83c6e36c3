"""How models and tags from dnr 0.1 describe their tokenizer."""


def upgraded_tokenizer(stored: dict[str, str | None] | None) -> dict[str, str | None]:
    """The contents of `tokenizer.json`. `stored` is None for format 1, which has no such file.

    Format 1 knew only English and Chinese. A tokenizer without a language splits text as it did.
    """
    return {"language": None} if stored is None else stored
