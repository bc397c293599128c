"""The public HTTP API, `/api/v1`. `table.py` lists its routes."""
