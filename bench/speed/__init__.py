"""How fast frames are served, beside a plain model server, and what happens as a learner grows."""
