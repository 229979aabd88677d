"""The long-running public functions, each with its default progress bar."""
