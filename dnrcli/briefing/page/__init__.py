"""The briefing as a local page: its server, its screens, and what its buttons do."""
