"""A site: its events, and the one owner of its rules. `evaluate` on a pool, `lists` and `serve` only ask it.

The way of an event: `exports` or `logs` -> `Journal` -> `Intake` -> `Site` -> `lists`.
"""
