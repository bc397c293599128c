"""Everything that is in Redis. Each module owns some of a stream's keys, and their scripts."""
