"""The bridge over HTTP. It keeps no state, so any replica serves any task."""
