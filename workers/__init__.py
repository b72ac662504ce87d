"""Celery workers: trainings, and the upkeep that keeps derived state current."""
