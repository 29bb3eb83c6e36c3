"""A small artifact."""

from dnrcli.store import artifacts


def put(target, text):
    with artifacts.write(target, "tags") as draft:
        for name in "ab":
            (draft.folder / name).write_text(text)


def contents(target):
    return {(artifacts.read(target).path / name).read_text() for name in "ab"}
