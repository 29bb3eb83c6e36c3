"""dnr-plus: named features from the text and from recent events, scored by a small network and by boosted trees."""
