"""Named groups of features, each with its state."""
