"""A news site: its events, its state and its rules. `evaluate` on a pool, `lists` and `serve` all use this package.

An event goes through these steps:

1. `exports` reads it from a dataset or a table, or `log_reader` reads it from a service's log.
2. A `Journal` holds it, in order with all other events.
3. An `Intake` gives it to the `Site`, which holds the state.
4. `lists` makes recommendations from that state.

Two words are used throughout. An *id* is the text by which the publisher knows an article or a reader. A *number* is
its index in an array.
"""
