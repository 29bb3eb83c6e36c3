"""Datasets and the readers of the files that they are built from."""
