"""All state, in SQL and Redis."""
