"""Errors and wire types, shared by the service and its clients."""
