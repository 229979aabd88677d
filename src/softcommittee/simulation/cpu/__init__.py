"""The CPU back end. Its storage layout, padding, tiling, chunking and threading are private to it."""
