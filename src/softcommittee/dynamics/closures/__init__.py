"""Xiong and Saad's theories of a fixed training set (Phys. Rev. E 64, 011919, 2001).

They are one set of `equations` with two choices: the representation of P(x | y, z) at each quadrature node
(`gaussian`, `mixture`, `particles`), and the closure of the drift (large alpha, or the replica saddle point).
Equation numbers are the paper's.
"""
