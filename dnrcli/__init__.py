"""News recommendation: DNR, Adaptive Tags, their baselines and reading lists."""
