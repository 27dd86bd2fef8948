"""`watchword bench`: plays simulated cameras into a temporary service, and measures the result."""
