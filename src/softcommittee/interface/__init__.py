"""Everything that prints or draws: plots, progress bars and the command line."""
