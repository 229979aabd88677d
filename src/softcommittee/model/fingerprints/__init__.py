"""Digests of everything that determines what a user's function computes."""
