"""Breaks a running service on purpose, and checks its promises against a record of what it acknowledged."""
