"""Metrics and statistics over scores and labels."""
