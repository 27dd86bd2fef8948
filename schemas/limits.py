"""The documented limits. Input that exceeds one is rejected with a message that names it."""

MAX_UPLOAD_BYTES = 50 * 2**30
MAX_PROFILE_BYTES = 256 * 2**20
MAX_SIDE_PX = 8192
MAX_STREAMS = 10_000
MAX_ENTRIES = 200
"""Per list of definitions."""
MAX_ENTRY_CHARS = 500
MAX_PROSE_CHARS = 250_000
MAX_SENTENCE_CHARS = 1000
MAX_GRAPH_LAYERS = 6
MAX_LAYER_NODES = 64
MAX_MARKS = 100
"""Per camera, and for all uploads together. On overflow, the oldest mark is deleted."""
MAX_CHANNELS = 100
MAX_QUEUED_NOTIFICATIONS = 10_000
"""Per channel. On overflow, the oldest notifications are dropped and counted."""
MAX_NAME_CHARS = 200
MAX_URL_CHARS = 2048
MAX_BODY_BYTES = 2 * 2**20
"""Applies to requests that carry no video or profile."""
MAX_WORKBOOK_BYTES = 8 * 2**20
"""The decompressed size of an .xlsx file."""
MAX_EXAMPLE_BYTES = 2**30
MAX_EVENTS = 50_000
"""The number of recent events that can be replayed."""
