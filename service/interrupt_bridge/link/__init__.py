"""Joins a runtime on one machine to its connector in a gateway. The seam is `Runtime`."""
