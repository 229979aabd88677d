"""Many calls that differ in a few settings, gathered into one Dataset."""
