"""Small random edits of a file."""

from hypothesis import strategies as st

JUNK = st.sampled_from([b"", b"\t", b"\n", b"\r", b" ", b'"', b"-1", b"\xff", b"\0", b"[", b"N1", b"/", b"99999999999"])
# An edit is a place, the number of bytes to remove there, and the junk to insert.
EDITS = st.lists(st.tuples(st.integers(0, 200), st.integers(0, 12), JUNK), max_size=3)


def damaged(text, edits):
    data = text.encode()
    for place, removed_count, junk in edits:
        start = place % (len(data) + 1)
        data = data[:start] + junk + data[start + removed_count :]
    return data
