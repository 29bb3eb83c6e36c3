"""The features of dnr-plus, in named groups. Each group learns from events, and describes candidate articles."""
