"""The types that every model, protocol and command shares, and the one replay that orders their events."""
