"""BOWLL's experiments: Algorithm 1 and its baselines, on the learning rules that the service runs."""
