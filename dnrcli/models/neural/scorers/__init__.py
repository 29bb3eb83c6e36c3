"""One architecture a file: how a reader and a candidate give a score."""
