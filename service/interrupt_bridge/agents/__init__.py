"""The agents, each behind `runtime.Runtime`. Nothing here knows Redis."""
