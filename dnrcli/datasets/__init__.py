"""Reading logs and writing datasets: one file a format."""
