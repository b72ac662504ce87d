"""Benchmarks: protocols, baselines, measures and reports."""
