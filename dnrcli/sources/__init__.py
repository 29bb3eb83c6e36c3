"""Readers of the files that users bring, one file a format, and the writer that makes a dataset of them."""
