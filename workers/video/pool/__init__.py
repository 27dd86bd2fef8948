"""The decoder processes and their message queues."""
