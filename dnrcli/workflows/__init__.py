"""A researcher's commands, as plain functions."""
