"""The connector for OpenCode."""
