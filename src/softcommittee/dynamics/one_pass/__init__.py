"""The `one-pass` theory."""
