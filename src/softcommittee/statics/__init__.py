"""Theories of equilibrium."""
