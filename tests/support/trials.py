"""Quicker comparisons, for tests that are not about a run's own process."""

from dnrcli.workflows import compare, tuning
from dnrcli.workflows.trial import Trial


def run_trials_in_process(monkeypatch):
    """Starting a process and importing torch takes far longer than a small run."""
    for module in (compare, tuning):
        monkeypatch.setattr(module, "run_in_subprocess", Trial.run)
