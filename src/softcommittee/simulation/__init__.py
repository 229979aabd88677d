"""Simulations of finite networks: learning over time, on a back end, and sampling at equilibrium."""
