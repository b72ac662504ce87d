"""Pictures: the one decoder, data sets and the simulated camera."""
