"""`up` or `connect` as a service of the user, and what `setup` needs to install one."""
