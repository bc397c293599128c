"""Everything that the bridge keeps in Redis: the keys, and the scripts that change them."""
