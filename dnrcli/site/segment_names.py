"""Bounds the number of segments that are kept from a service's log.

A client may send any name, and each distinct name becomes a column as long as all clicks. So only the first names are
kept. The log itself holds them all.
"""

from collections.abc import Iterable

from dnrcli import limits
from dnrcli.site.events import SegmentValues


class SegmentNames:
    """The names that are kept. It starts with those of the site's earlier sources, so a client cannot displace them."""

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
