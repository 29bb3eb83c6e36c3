"""A publisher's commands: hourly lists, and the service."""
