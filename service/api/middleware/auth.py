"""Authentication of every request and WebSocket. It denies by default, so a new route cannot be public by mistake."""

import re
import socket
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from fastapi import HTTPException
from redis import RedisError
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from schemas.settings import GatewaySettings
from schemas.storage.signed_links import LinkSigner
from service.api.credentials import Role, SessionStore
from service.api.error_handlers import build_error_response, build_redis_error_response
from service.api.middleware.body_limit import limit_body
from service.api.middleware.token_throttle import TokenThrottle

PUBLIC_PATHS = {"/", "/healthz", "/readyz", "/docs", "/openapi.json"}
PUBLIC_PREFIXES = ("/console/", "/docs/")
TOKEN_HEADER = "Watchword-Token"
"""Replaces `Authorization: Bearer`, when a proxy needs that header for its own basic authentication."""
SIGNED_PATH = re.compile(r"/incidents/([^/]+)/(snapshot|clip)")
HOST = re.compile(r"(?:(?P<address>\[[0-9a-f:.]+\]|[0-9.]+)|(?P<name>[a-z0-9._-]+?)\.?)(?::(?P<port>[0-9]{1,5}))?")


def get_cookie_name(connection: HTTPConnection) -> str:
    # Browsers share cookies between ports, so two services on one host need different names.
    return f"watchword_{connection.url.port or 'session'}"


class AuthMiddleware:
    """Validates Host, Origin and credentials before the request is routed or its body is read."""

    def __init__(self, app: ASGIApp, settings: GatewaySettings, sessions: SessionStore, link_signer: LinkSigner):
        self.app = app
        self.sessions = sessions
        self.link_signer = link_signer
        self.throttle = TokenThrottle()
        public_url, hostname = urlsplit(settings.public_url or ""), socket.gethostname()
        self.public_origin = f"{public_url.scheme}://{public_url.netloc}".lower()
        hosts = ["localhost", hostname, f"{hostname}.local", settings.host, public_url.hostname or ""]
        self.host_patterns = {host.strip().lower() for host in (*hosts, *settings.allowed_hosts.split(","))} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        connection = HTTPConnection(scope)
        try:
            self._validate_host(connection)
            self._validate_origin(connection)
            connection.state.role = await self._authorize_request(connection)
            receive = limit_body(connection, receive)
        except HTTPException as error:
            response = build_error_response(error.status_code, error.detail)
            if error.status_code == 401 and connection.headers.get("authorization", "").lower().startswith("basic "):
                response.status_code = 403  # A 401 would make the browser forget the proxy's password.
            return await response(scope, receive, send)
        except RedisError as error:
            response = await run_in_threadpool(build_redis_error_response, connection.app.state.store, error)
            return await response(scope, receive, send)
        return await self.app(scope, receive, send)

    def _validate_host(self, connection: HTTPConnection) -> None:
        """Prevent DNS rebinding. That attack needs a host name, so an IP address is always allowed."""
        host = HOST.fullmatch(connection.headers.get("host", "").lower())
        if not host or int(host["port"] or 0) > 65535:
            raise HTTPException(400, "the Host header is missing or malformed")
        if not host["address"] and not any(fnmatchcase(host["name"], pattern) for pattern in self.host_patterns):
            raise HTTPException(400, f"the host name {host['name']} is not allowed: see WATCHWORD_ALLOWED_HOSTS")

    def _validate_origin(self, connection: HTTPConnection) -> None:
        origin, host = connection.headers.get("origin"), connection.headers["host"].lower()
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", self.public_origin):
            raise HTTPException(403, "cross-origin requests are not allowed; behind a proxy, set WATCHWORD_PUBLIC_URL")

    async def _authorize_request(self, connection: HTTPConnection) -> Role | None:
        """Return the caller's role, or None for a public path or a valid signed link."""
        path, is_read = connection.scope["path"], connection.scope.get("method", "GET") in ("GET", "HEAD")
        if is_read and (path in PUBLIC_PATHS or path.startswith(PUBLIC_PREFIXES)):
            return None
        if (
            is_read
            and (link := SIGNED_PATH.fullmatch(path))
            and (signature := connection.query_params.get("signature"))
        ):
            if await run_in_threadpool(self.link_signer.is_valid, link[1], link[2], signature):
                return None
            raise HTTPException(403, "this link has expired, or is not valid")
        role = await self._find_role(connection)
        if role is None:
            raise HTTPException(401, "the token is missing or wrong: send it as `Authorization: Bearer TOKEN`")
        if role == "reader" and not is_read and path != "/session":
            raise HTTPException(403, "this token is read-only")
        return role

    async def _find_role(self, connection: HTTPConnection) -> Role | None:
        """Also set `state.session_cookie` to the cookie that authenticates the request, or to None for a token."""
        scheme, _, bearer_token = connection.headers.get("authorization", "").partition(" ")
        token = connection.headers.get(TOKEN_HEADER, bearer_token if scheme.lower() == "bearer" else None)
        if token is None:
            cookie = connection.state.session_cookie = connection.cookies.get(get_cookie_name(connection))
            return await run_in_threadpool(self.sessions.find_role, cookie) if cookie else None
        connection.state.session_cookie = None
        if (role := self.sessions.tokens.find_role(token.encode("latin-1").strip())) is None:
            self.throttle.record_wrong_token(connection.client.host if connection.client else "")
        return role
