"""The A2A protocol: standard at `/`, and adapted to a2a-client-hub ("the hub") at `/hub`."""
