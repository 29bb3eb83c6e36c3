"""News recommendation: DNR, Adaptive Tags, their baselines and reading lists."""

__version__ = "0.2.0.dev0"
