"""`make bench`. docs/reference/performance.md explains the method."""
