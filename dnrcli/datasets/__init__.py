"""Reads logs and news tables, and writes them as datasets. Each public format has its own file."""
