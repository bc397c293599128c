"""The A2A face over HTTP. It keeps no state, so any replica serves any task."""
