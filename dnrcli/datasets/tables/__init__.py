"""Reads the tables that users bring, in any file format. Start with reading.py."""
