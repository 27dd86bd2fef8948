"""Console sessions. They use a cookie, because image and WebSocket requests cannot set an Authorization header."""

from fastapi import APIRouter, HTTPException, Request, Response

from schemas.base import Model
from service.api.credentials import SESSION_TTL_S, Role
from service.api.middleware.auth import get_cookie_name

router = APIRouter(prefix="/session", tags=["service"])


class Session(Model):
    role: Role


@router.post("")
def sign_in(request: Request, response: Response) -> Session:
    """Exchange the token for a session cookie with the same role. The session of a replaced cookie ends."""
    if request.state.session_cookie:
        raise HTTPException(403, "a cookie cannot start a session: send the token")
    _delete_current_session(request)
    secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    cookie = request.app.state.sessions.create_session(request.state.role)
    name = get_cookie_name(request)
    response.set_cookie(name, cookie, SESSION_TTL_S, secure=secure, httponly=True, samesite="strict")
    return Session(role=request.state.role)


@router.delete("", status_code=204)
def sign_out(request: Request, response: Response) -> None:
    _delete_current_session(request)
    response.delete_cookie(get_cookie_name(request))


def _delete_current_session(request: Request) -> None:
    request.app.state.sessions.delete_session(request.cookies.get(get_cookie_name(request), ""))
