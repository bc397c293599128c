"""Tells people, webhooks and A2A clients of updates. Each target has a `follower.Follower`."""
