"""Encryption of the camera, channel and link secrets in Redis. The key itself is never sent to Redis."""

import base64
import hmac
import json
import socket
from functools import cached_property

from cryptography.fernet import Fernet, InvalidToken

from schemas.channels import ChannelSecrets, StoredChannel
from schemas.errors import InputError
from schemas.secret_files import load_secret
from schemas.settings import StorageSettings
from schemas.storage.errors import UnavailableError

KEY_FILE_NAME = "encryption-key"
MIN_KEY_CHARS = 32
SECRET_CHANNEL_FIELDS = set(ChannelSecrets.model_fields)


class SecretCipher:
    """Authenticated encryption with Fernet. The key is loaded, or generated, on first use."""

    def __init__(self, settings: StorageSettings) -> None:
        self._setting = settings.encryption_key
        self._path = settings.data_dir / KEY_FILE_NAME
        self._is_data_dir_disposable = bool(settings.redis_url and settings.media_url)

    def has_key(self) -> bool:
        return self._setting is not None or self._path.exists()

    def describe_key_source(self) -> str:
        return f"{'WATCHWORD_ENCRYPTION_KEY' if self._setting else self._path} on {socket.gethostname()}"

    def compute_fingerprint(self, text: str) -> str:
        """Return a digest that identifies `text` and the key, and reveals neither."""
        return hmac.digest(self._key, f"fingerprint/{text}".encode(), "sha256").hex()[:16]

    def encrypt_text(self, text: str) -> str:
        return self._fernet.encrypt(text.encode()).decode()

    def decrypt_text(self, ciphertext: bytes | str) -> str:
        try:
            return self._fernet.decrypt(ciphertext).decode()
        except InvalidToken:
            raise UnavailableError(
                "a stored secret was encrypted with another key: give every process the same WATCHWORD_ENCRYPTION_KEY"
            ) from None

    def encrypt_channel(self, channel: StoredChannel) -> str:
        """Return the channel as JSON, with its secret fields encrypted in the one field `secrets`."""
        ciphertext = self.encrypt_text(channel.model_dump_json(include=SECRET_CHANNEL_FIELDS))
        return json.dumps(channel.model_dump(mode="json", exclude=SECRET_CHANNEL_FIELDS) | {"secrets": ciphertext})

    def decrypt_channel(self, stored: bytes) -> StoredChannel:
        fields = json.loads(stored)
        secret_fields = json.loads(self.decrypt_text(fields.pop("secrets")))
        return StoredChannel.model_validate(fields | secret_fields)

    @cached_property
    def _key(self) -> bytes:
        if self._is_data_dir_disposable and not self.has_key():
            raise InputError(
                "WATCHWORD_ENCRYPTION_KEY is required when both WATCHWORD_REDIS_URL and WATCHWORD_MEDIA_URL are set, "
                "because a generated key would be lost with this host's data directory: generate one with "
                "`openssl rand -hex 32`, back it up, and give it to every process"
            )
        key = load_secret(self._setting, self._path, "key")
        if len(key) < MIN_KEY_CHARS:
            raise InputError(
                f"the key in {self.describe_key_source()} has fewer than {MIN_KEY_CHARS} characters: "
                "generate one with `openssl rand -hex 32`"
            )
        return key.encode()

    @cached_property
    def _fernet(self) -> Fernet:
        return Fernet(base64.urlsafe_b64encode(hmac.digest(self._key, b"encryption", "sha256")))
