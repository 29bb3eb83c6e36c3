"""Simple models that every other must beat."""
