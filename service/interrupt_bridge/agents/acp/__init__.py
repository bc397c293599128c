"""The connector and the proxy for agents that speak the Agent Client Protocol, version 1."""
