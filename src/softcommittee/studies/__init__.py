"""Comparisons, sweeps, tuning, summaries and fits, built on both theory and simulation."""
