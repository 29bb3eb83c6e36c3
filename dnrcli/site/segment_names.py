"""Bounds the number of segments that are kept from a service's log.

A segment is a name and a value that a client sends with an event, such as ("plan", "premium"). A client may send any
name, and each distinct name becomes a column with a row for every click. To bound the memory, we keep only the names
that we meet first. The log on disk still holds them all.
"""

from collections.abc import Iterable

from dnrcli import limits
from dnrcli.site.events import SegmentValues


class SegmentNames:
    """The names that are kept. The site's known names are given first, so that a client cannot displace them."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = set(names)

    def admit(self, segments: SegmentValues) -> SegmentValues:
        """Keep new names while there is room. Returns the segments whose names are kept."""
        admitted = []
        for name, value in segments:
            if len(self.names) < limits.SITE_SEGMENTS:
                self.names.add(name)
            if name in self.names:
                admitted.append((name, value))
        return tuple(admitted)
