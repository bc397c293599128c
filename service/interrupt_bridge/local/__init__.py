"""How a process finds the `up` of this machine, and whether it may use its credentials."""
