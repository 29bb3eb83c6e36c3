"""Time for models that know only readers and texts: a learnt term, and features that a network can read."""
