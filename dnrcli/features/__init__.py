"""Named groups of features. Each has its state, takes in events, and describes candidates."""
