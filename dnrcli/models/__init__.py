"""Recommenders. `registry` lists them and `base` gives their interface."""
