"""Models that rank by refactored tags."""
