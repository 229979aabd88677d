"""Infrastructure for every layer: errors, validation, compilation, threads and memory limits."""
