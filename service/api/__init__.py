"""The gateway: the REST API, the WebSocket and the console's static files."""
