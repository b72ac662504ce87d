"""One module of endpoints for each noun."""
