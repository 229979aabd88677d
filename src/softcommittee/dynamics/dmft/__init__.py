"""Dynamical mean-field theory: the exact limit of learning from a fixed training set."""
