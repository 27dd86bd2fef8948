"""Every Redis key. The values are a stored format. A `..._PREFIX` is followed by an id or a queue name."""

FORMAT = "watchword:format"
ENCRYPTION_KEY_INFO = "watchword:encryption-key-info"
"""A hash of the key's `id` and `source`. It never holds the key."""
PENDING_AOF_REWRITE = "watchword:format:pending-rewrite"
REVISIONS = "watchword:revisions"
"""A hash of the change counters `streams`, `definitions`, `graphs`, `profile` and `marks`."""
EVENTS = "watchword:events"

STREAMS = "watchword:streams"
STREAM_STATUSES = "watchword:streams:status"
LAST_STATE_EVENTS = "watchword:streams:announced"
SOURCE_URLS = "watchword:streams:sources"
RECENT_SCORES_PREFIX = "watchword:scores:"

DEFINITIONS = "watchword:definitions"
DEFINITIONS_VERSION = "watchword:definitions:version"
CONDITIONS_MIGRATED = "watchword:definitions:conditions-migrated"
"""Set once all stored definitions have conditions."""
OVERLAPS = "watchword:definitions:overlaps"
"""By label: a JSON list of the normal subjects that overlap the class."""
GRAPHS = "watchword:graphs"
GRAPH_EDIT_REVISIONS = "watchword:graphs:edit-revisions"
"""A sorted set of labels, scored by the edit revision of each class's last edit or reset."""
ACTIVE_PROFILE = "watchword:profile"
PROFILE_EDIT_REVISIONS = "watchword:profile:edit-revisions"
"""By profile id: the edit revision up to which the profile's graphs override the stored ones."""
REFINEMENTS = "watchword:refinements"
REFINEMENTS_LOCK = f"{REFINEMENTS}:lock"
ROLLED_BACK_REFINEMENTS = "watchword:refinements:rolled-back"
MARKS_PREFIX = "watchword:marks:records:"
MARK_EMBEDDINGS_PREFIX = "watchword:marks:embeddings:"
MARK_REVISIONS = "watchword:marks:revisions"

INCIDENT_COUNT = "watchword:incidents:count"
INCIDENT_NUMBERS = "watchword:incidents:numbers"
INCIDENT_TIMES = "watchword:incidents:times"
EVIDENCE_BYTES = "watchword:incidents:bytes"
VOCABULARY = "watchword:incidents:words"
INDEX_PREFIX = "watchword:index:"

WORKERS = "watchword:workers"
HEARTBEAT_PREFIX = "watchword:worker:"
LEASES = "watchword:leases"
CRASH_COUNTS = "watchword:leases:deaths"
REVIEW_QUEUE_PREFIX = "watchword:reviews:"
VERDICTS_PREFIX = "watchword:verdicts:"

CHANNELS = "ww:channels"
CHANNELS_REVISION = "ww:channels:revision"
NOTIFICATIONS_PREFIX = "ww:channels:outbox:"
RETRIES_PREFIX = "ww:channels:retries:"
DELIVERY_STATUS_PREFIX = "ww:channels:status:"
REMINDERS_PREFIX = "ww:channels:reminders:"
MQTT_TOPICS_PREFIX = "ww:channels:topics:"
ROUTING_STATE_PREFIX = "ww:channels:told:"

LINK_SIGNING_KEY = "watchword:link-key"
LINK_TOKEN_FINGERPRINT = "watchword:link-key:token"
DISPATCHER_LOCK = "ww:channels:turn"
RETENTION_LOCK = "watchword:retention"


def build_incident_key(incident_id: str) -> str:
    return f"watchword:incident:{incident_id}"


def build_annotations_lock_key(incident_id: str) -> str:
    return f"watchword:annotations-lock:{incident_id}"


def build_definitions_history_key(stream_id: str | None) -> str:
    return f"watchword:definitions:history:{stream_id or ''}"


def build_graph_history_key(normalized_label: str) -> str:
    return f"watchword:graphs:history:{normalized_label}"


def build_temporary_source_key(source_id: str) -> str:
    return f"watchword:source:{source_id}"


def build_task_key(task_id: str) -> str:
    return f"watchword:task:{task_id}"


def build_task_queue_key(queue: str) -> str:
    return f"watchword:tasks:{queue}"


def build_session_key(digest: str) -> str:
    return f"watchword:session:{digest}"
