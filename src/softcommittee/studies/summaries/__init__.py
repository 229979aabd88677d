"""Scalar features of a learning curve: its plateau, minimum, decay rate and convergence."""
