"""The admin and read-only tokens, and the console's cookie sessions."""

import hmac
import ipaddress
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from schemas.errors import InputError
from schemas.secret_files import load_secret
from schemas.settings import GatewaySettings
from schemas.storage import keys
from schemas.storage.connection import RedisClient

Role = Literal["admin", "reader"]
ROLES: tuple[Role, ...] = get_args(Role)
SESSION_TTL_S = 30 * 24 * 3600
MIN_TOKEN_CHARS = 16
MIN_DISTINCT_TOKEN_CHARS = 8


@dataclass(frozen=True)
class Tokens:
    admin: str = field(repr=False)
    reader: str = field(repr=False)

    def find_role(self, token: bytes) -> Role | None:
        return next((role for role in ROLES if hmac.compare_digest(token, getattr(self, role).encode())), None)


def load_tokens(settings: GatewaySettings, data_dir: Path) -> Tokens:
    """Take each token from `settings`, or else from its file in `data_dir`, which is created if it is missing."""
    admin = load_secret(settings.token, data_dir / "token", "token")
    reader = load_secret(settings.read_token, data_dir / "read-token", "token")
    if admin == reader:
        raise InputError("WATCHWORD_READ_TOKEN must differ from WATCHWORD_TOKEN")
    if _is_exposed(settings):
        _validate_token_strength(admin, "WATCHWORD_TOKEN" if settings.token else data_dir / "token")
        _validate_token_strength(reader, "WATCHWORD_READ_TOKEN" if settings.read_token else data_dir / "read-token")
    return Tokens(admin, reader)


def _is_exposed(settings: GatewaySettings) -> bool:
    """Return whether other hosts can connect, directly or through a proxy."""
    try:
        is_loopback = ipaddress.ip_address(settings.host).is_loopback
    except ValueError:
        is_loopback = settings.host == "localhost"
    return not is_loopback or bool(settings.public_url or settings.allowed_hosts)


def _validate_token_strength(token: str, source: str | Path) -> None:
    if len(token) < MIN_TOKEN_CHARS or len(set(token)) < MIN_DISTINCT_TOKEN_CHARS:
        raise InputError(
            f"{source} is too weak for a gateway that other hosts can reach: it needs at least {MIN_TOKEN_CHARS} "
            f"characters, {MIN_DISTINCT_TOKEN_CHARS} of them distinct. Generate one with `openssl rand -hex 32`"
        )


@dataclass
class SessionStore:
    """Stores only an HMAC of each cookie, keyed by its role's token, so changing a token invalidates its sessions."""

    redis: RedisClient
    tokens: Tokens

    def create_session(self, role: Role) -> str:
        cookie = secrets.token_urlsafe(32)
        self.redis.set(self._build_key(role, cookie), role, ex=SESSION_TTL_S)
        return cookie

    def find_role(self, cookie: str) -> Role | None:
        values = self.redis.mget([self._build_key(role, cookie) for role in ROLES])
        return next((role for role, value in zip(ROLES, values, strict=True) if value), None)

    def delete_session(self, cookie: str) -> None:
        self.redis.delete(*(self._build_key(role, cookie) for role in ROLES))

    def _build_key(self, role: Role, cookie: str) -> str:
        return keys.build_session_key(hmac.digest(getattr(self.tokens, role).encode(), cookie.encode(), "sha256").hex())
