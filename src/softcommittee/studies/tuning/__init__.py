"""Minimization of the generalization error over the settings of a scenario."""
