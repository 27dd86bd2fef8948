"""HTTP requests to an OpenAI-compatible server.

The `openai` package is not used, because it adds keys, account ids and headers from OPENAI_* variables to requests.
"""

import asyncio
import logging
import re
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx
from pydantic import BaseModel, ValidationError

from schemas.errors import InputError, VlmError
from schemas.settings import ModelSettings

MAX_RETRIES = 2
RETRY_DELAY_S = 0.5
MAX_CONCURRENT_REQUESTS = 64
CONNECT_TIMEOUT_S = 3.0
_HINTS_BY_BODY_PATTERN = {
    r"image input|support images|not a multimodal model|image_url is only supported": (
        "the model does not accept images; choose a vision model, and start llama.cpp with --mmproj"
    ),
    r"context (size|length)|maximum model length": "the request exceeds its context length; set that to 6144 or more",
    r"logprobs": "it refuses logprobs with top_logprobs=20, which review needs; choose another model or server",
    r"model \S+ (not found|does not exist)": "it has no such model; check --vlm-model, or run `ollama pull`",
}
_HINTS_BY_STATUS = {
    400: "check in its log that the model takes this many images, this long a prompt, and logprobs",
    401: "check WATCHWORD_VLM_API_KEY",
    403: "check WATCHWORD_VLM_API_KEY",
    404: "check --vlm-model, and that --vlm-url ends in /v1",
    429: "it is overloaded",
}


class ServerStatusError(VlmError):
    """An error response. The message is fixed text, because `body` can contain credentials."""

    def __init__(self, response: httpx.Response) -> None:
        self.status, self.body = response.status_code, response.text
        hints = (hint for pattern, hint in _HINTS_BY_BODY_PATTERN.items() if re.search(pattern, self.body, re.I))
        known_cause = next(hints, None)
        self.is_transient = self.status in (408, 409, 429) or (self.status >= 500 and not known_cause)
        hint = known_cause or _HINTS_BY_STATUS.get(self.status, "see its log")
        super().__init__(f"the model server answered {self.status}: {hint}")


class OpenAiTransport:
    """Must be used from one event loop. Only connecting has a timeout: callers cancel a request at their deadline."""

    def __init__(self, settings: ModelSettings) -> None:
        self._client = _create_client(settings)
        self._request_semaphore = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)
        self.base_url = str(self._client.base_url)

    async def send_request[T: BaseModel](self, response_type: type[T], path: str, body: object = None) -> T:
        """Send a GET, or a POST with `body`. Library errors are replaced, because they can contain credentials."""
        try:
            async with self._request_semaphore:
                return response_type.model_validate_json(await self._send_with_retries(path, body))
        except httpx.HTTPError:
            raise VlmError("the model server cannot be reached: check that it runs, and --vlm-url") from None
        except ValidationError:
            raise VlmError("the model server's reply is not in OpenAI's format: check --vlm-url") from None

    async def close(self) -> None:
        await self._client.aclose()

    async def _send_with_retries(self, path: str, body: object, retry_count: int = 0) -> bytes:
        delay_s = RETRY_DELAY_S * 2**retry_count
        try:
            response = await self._client.request("GET" if body is None else "POST", path, json=body)
        except httpx.TransportError:
            if retry_count == MAX_RETRIES:
                raise
        else:
            if response.is_success:
                return response.content
            error = ServerStatusError(response)
            if retry_count == MAX_RETRIES or not error.is_transient:
                raise error
            if re.fullmatch(r"[0-9]{1,2}", retry_after := response.headers.get("Retry-After", "")):
                delay_s = int(retry_after)
        await asyncio.sleep(delay_s)
        return await self._send_with_retries(path, body, retry_count + 1)


def _create_client(settings: ModelSettings) -> httpx.AsyncClient:
    key = settings.vlm_api_key.get_secret_value().strip() if settings.vlm_api_key else ""
    if not (key.isascii() and key.isprintable()):
        raise InputError("WATCHWORD_VLM_API_KEY contains a character that cannot be sent in a header")
    try:
        url = urlsplit((settings.vlm_url or "").strip())
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise InputError("--vlm-url must be an http or https address, such as http://localhost:8001/v1")
    logging.getLogger("httpx").setLevel(logging.WARNING)  # At INFO it logs each URL with its query.
    return httpx.AsyncClient(
        base_url=f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/') or '/v1'}",
        headers={"Authorization": f"Bearer {key}"} if key else None,
        auth=(unquote(url.username), unquote(url.password or "")) if url.username else None,
        params=dict(parse_qsl(url.query)),
        timeout=httpx.Timeout(None, connect=CONNECT_TIMEOUT_S),
    )
