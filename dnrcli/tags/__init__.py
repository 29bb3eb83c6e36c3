"""Refactored tags, the tag graph and the adaptive tag algorithm."""
