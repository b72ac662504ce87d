"""The learning core: one rule a file, with the two paths whole in judge.py and train.py."""
