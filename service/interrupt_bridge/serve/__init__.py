"""Long-running processes: their roles, health, logs and private Redis."""
