"""Disconnects WebSocket clients that have stopped reading."""

import asyncio
import socket
import struct

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

WRITE_TIMEOUT_S = 30.0
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class WriteTimeoutProtocol(WebSocketsSansIOProtocol):
    """uvicorn's ping timeout is not enough: it flushes the write buffer before it closes, which may never finish."""

    _write_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport.set_write_buffer_limits(high=0)  # Any unsent byte calls `pause_writing`.

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self.loop.call_later(WRITE_TIMEOUT_S, self._reset_connection)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._cancel_write_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_write_timer()
        super().connection_lost(exc)

    def _cancel_write_timer(self) -> None:
        if self._write_timer:
            self._write_timer.cancel()

    def _reset_connection(self) -> None:
        self.logger.warning("The subscriber %r read nothing for %g s: disconnected.", self.client, WRITE_TIMEOUT_S)
        self.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        self.transport.abort()
