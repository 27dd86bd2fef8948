"""ASGI middleware of the gateway."""
