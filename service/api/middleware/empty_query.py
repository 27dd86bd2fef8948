"""Treats a query parameter with an empty value, as in `?from_s=&to_s=`, as omitted."""

from starlette.types import ASGIApp, Receive, Scope, Send


class EmptyQueryMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if query := scope.get("query_string"):
            scope["query_string"] = b"&".join(pair for pair in query.split(b"&") if pair.partition(b"=")[2])
        await self.app(scope, receive, send)
