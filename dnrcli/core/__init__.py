"""The types that all models and commands share, and the replay that puts their events in order."""
