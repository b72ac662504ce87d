"""What a robot or a script runs to talk to the service."""
