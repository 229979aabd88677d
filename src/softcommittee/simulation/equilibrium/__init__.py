"""Finite networks at equilibrium: trained to a minimum, or drawn from the Gibbs distribution."""
