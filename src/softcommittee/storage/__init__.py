"""Scenario files, presets and saved results."""
