"""Expiring signed links, which grant access to one incident's snapshot or clip without a token."""

import hashlib
import secrets
import time
from typing import Literal
from urllib.parse import quote

from itsdangerous import BadData, URLSafeSerializer

from schemas.storage import keys
from schemas.storage.connection import RedisClient
from schemas.storage.encryption import SecretCipher

DEFAULT_LIFETIME_S = 24 * 3600

# An empty fingerprint comes from the migration of format 1, which did not record the token. Its links stay valid.
_BIND_TO_TOKEN = f"""
local previous = redis.call('GET', '{keys.LINK_TOKEN_FINGERPRINT}')
if previous == ARGV[1] then return end
if previous ~= '' then redis.call('DEL', '{keys.LINK_SIGNING_KEY}') end
redis.call('SET', '{keys.LINK_TOKEN_FINGERPRINT}', ARGV[1])
"""


class LinkSigner:
    """The signing key is encrypted in Redis, so every gateway accepts links signed by any process."""

    def __init__(self, redis: RedisClient, cipher: SecretCipher) -> None:
        self._redis = redis
        self._cipher = cipher

    def bind_to_token(self, fingerprint: str) -> None:
        """Invalidate every link, unless the admin token's `fingerprint` is the same as in the previous call."""
        self._redis.eval(_BIND_TO_TOKEN, 0, fingerprint)

    def sign_link(
        self, incident_id: str, kind: Literal["snapshot", "clip"], lifetime_s: float = DEFAULT_LIFETIME_S
    ) -> str:
        """Return a path and query string, relative to the service's base URL."""
        signature = self._create_serializer(incident_id, kind).dumps(int(time.time() + lifetime_s))
        return f"/incidents/{quote(incident_id, safe='')}/{kind}?signature={signature}"

    def is_valid(self, incident_id: str, kind: str, signature: str) -> bool:
        try:
            return bool(time.time() < self._create_serializer(incident_id, kind).loads(signature))
        except BadData:
            return False

    def _create_serializer(self, incident_id: str, kind: str) -> URLSafeSerializer:
        while not (ciphertext := self._redis.get(keys.LINK_SIGNING_KEY)):
            self._redis.set(keys.LINK_SIGNING_KEY, self._cipher.encrypt_text(secrets.token_hex(32)), nx=True)
        key = self._cipher.decrypt_text(ciphertext)
        return URLSafeSerializer(key, salt=f"{kind}/{incident_id}", signer_kwargs={"digest_method": hashlib.sha256})
