"""The problems, their Gaussian averages, and the layout of results."""
