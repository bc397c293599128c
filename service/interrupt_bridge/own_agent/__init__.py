"""`Agent`: a program of one's own as a runtime."""
