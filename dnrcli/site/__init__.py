"""A site: its events, its candidates and its rules."""
