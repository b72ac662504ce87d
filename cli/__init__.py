"""The owlstream command, and the supervisor behind serve."""
