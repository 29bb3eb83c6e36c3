"""The layers, batcher and trainer that all neural models share. They take arrays, not data frames."""
