"""The reading list: feeds, profiles, and ranking articles that no model has seen."""
