"""Persistent storage: records and queues in Redis, and files in the media store."""

from schemas.settings import RetentionSettings, StorageSettings
from schemas.storage import keys
from schemas.storage.channels import ChannelRepository
from schemas.storage.connection import connect_redis, get_private_socket_path, validate_redis_version
from schemas.storage.definitions import DefinitionRepository
from schemas.storage.encryption import SecretCipher
from schemas.storage.errors import ConflictError, DiskFullError
from schemas.storage.event_log import EventLog
from schemas.storage.graphs import GraphRepository
from schemas.storage.incidents import IncidentRepository
from schemas.storage.key_registration import register_key
from schemas.storage.leases import LeaseLostError, LeaseRepository
from schemas.storage.marks import MarkRepository
from schemas.storage.media_store import MediaStore
from schemas.storage.migrations import FORMAT_VERSION, migrate_format, validate_format
from schemas.storage.overlaps import OverlapRepository
from schemas.storage.profiles import ProfileRepository
from schemas.storage.refinements import RefinementRepository
from schemas.storage.review_queue import ReviewQueue
from schemas.storage.signed_links import LinkSigner
from schemas.storage.stream_history import StreamHistory
from schemas.storage.streams import StreamRepository
from schemas.storage.task_queue import TaskQueue
from schemas.storage.worker_registry import WorkerRegistry

__all__ = ["FORMAT_VERSION", "ConflictError", "DiskFullError", "LeaseLostError", "Store", "get_private_socket_path"]


class Store:
    """All repositories on one Redis client. It is thread-safe, and constructing it does no I/O."""

    def __init__(self, settings: StorageSettings, retention: RetentionSettings | None = None) -> None:
        self.settings = settings
        self.retention = retention or RetentionSettings()
        self.redis = connect_redis(settings)
        self.media = MediaStore(settings, int(self.retention.reserve_mb * 2**20))
        self.cipher = SecretCipher(settings)
        self.streams = StreamRepository(self.redis, self.media, self.cipher)
        self.definitions = DefinitionRepository(self.redis)
        self.overlaps = OverlapRepository(self.redis)
        self.graphs = GraphRepository(self.redis)
        self.profiles = ProfileRepository(self.redis, self.media, self.graphs)
        self.incidents = IncidentRepository(self.redis, self.media)
        self.marks = MarkRepository(self.redis)
        self.events = EventLog(self.redis)
        self.tasks = TaskQueue(self.redis)
        self.refinements = RefinementRepository(self.redis, self.tasks, self.profiles)
        self.links = LinkSigner(self.redis, self.cipher)
        self.channels = ChannelRepository(self.redis, self.cipher)
        self.leases = LeaseRepository(self.redis)
        self.workers = WorkerRegistry(self.redis)
        self.history = StreamHistory(self.redis, self.media)
        self.reviews = ReviewQueue(self.redis, self.media)

    def initialize_format(self) -> None:
        """Create the data directory, and migrate older data. Raise InputError for an unusable Redis, format or key."""
        self.settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        validate_redis_version(self.redis)
        validate_format(self.redis)
        register_key(self.redis, self.cipher, self.settings.lost_key_id)
        if self.redis.get(keys.FORMAT) == b"1":  # This precedes the version change, so an interrupted run is repeated.
            self.incidents.upgrade_index()
        migrate_format(self.redis, self.cipher)

    def get_revisions(self) -> dict[str, int]:
        """Return the change counters, which tell a worker in one read whether to reload its configuration."""
        stored = self.redis.hgetall(keys.REVISIONS)
        names = "streams", "definitions", "graphs", "profile", "marks"
        return {name: int(stored.get(name.encode(), 0)) for name in names}

    def remove_stream(self, stream_id: str) -> None:
        """Delete a stream, its history and its marks. Keep its incidents, and close those that are open."""
        recent_scores = self.history.get_recent_scores([stream_id], 0)[stream_id]
        self.streams.remove(stream_id)
        self.leases.revoke_lease(stream_id)
        self.incidents.close_open(stream_id, recent_scores[-1].t if recent_scores else None)
        self.marks.delete_stream_marks(stream_id)
        self.history.delete_stream_data(stream_id)

    def close(self) -> None:
        self.redis.close()
