"""Small random edits of a file."""

from hypothesis import strategies as st

JUNK = st.sampled_from([b"", b"\t", b"\n", b"\r", b" ", b'"', b"-1", b"\xff", b"\0", b"[", b"N1", b"/", b"99999999999"])
EDITS = st.lists(st.tuples(st.integers(0, 200), st.integers(0, 12), JUNK), max_size=3)


def damaged(text, edits):
    data = text.encode()
    for place, cut, junk in edits:
        data = data[: place % (len(data) + 1)] + junk + data[place % (len(data) + 1) + cut :]
    return data
