"""Invented news and logs, for the demo, the examples and the tests."""
