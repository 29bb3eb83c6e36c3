"""A model in use on a site: its readers, its pool, and the log that it follows."""
