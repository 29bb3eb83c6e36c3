"""dnr-plus: named features from text and from the stream of events, a blend over them, and boosted trees."""
