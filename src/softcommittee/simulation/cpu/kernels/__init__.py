"""The compiled loops of the CPU back end."""
