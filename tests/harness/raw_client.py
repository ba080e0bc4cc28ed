"""A client that sends exactly the bytes it is given, for what an HTTP library would not do."""

import http.client
import socket
import struct
from collections.abc import Iterator

from .node import Node, Response


def head(host: str, path: str = "/anything", *lines: str, method: str = "GET", version: str = "1.1") -> bytes:
    return "\r\n".join([f"{method} {path} HTTP/{version}", f"Host: {host}", *lines, "", ""]).encode()


def chunk(data: bytes) -> bytes:
    """With no data, the last chunk and the end of the body."""
    return b"%x\r\n%s\r\n" % (len(data), data)


class RawClient:
    """One connection to ingress. It is strict about the framing of what it reads."""

    def __init__(self, node: Node, first: bytes = b"") -> None:
        self.socket = socket.create_connection(("127.0.0.1", node.port), timeout=120)
        self.reader = self.socket.makefile("rb")
        self.trailers = http.client.HTTPMessage()
        self.send(first)

    def __enter__(self) -> "RawClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.reader.close()
        self.socket.close()

    def reset(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def response_head(self) -> Response:
        line = self.reader.readline()
        assert line.startswith(b"HTTP/1.1 ") and line.endswith(b"\r\n"), line
        return Response(int(line[9:12]), http.client.parse_headers(self.reader), b"")

    def response(self) -> Response:
        """The next response, which has a body."""
        response = self.response_head()
        if response.headers["transfer-encoding"] == "chunked":
            response.body = b"".join(self.chunks())
        elif length := response.headers["content-length"]:
            response.body = self._exactly(int(length))
        else:
            response.body = self.reader.read()
        return response

    def chunks(self) -> Iterator[bytes]:
        """Raises EOFError if the body is cut."""
        while line := self.reader.readline():
            if (size := int(line, 16)) == 0:
                self.trailers = http.client.parse_headers(self.reader)
                return
            data = self._exactly(size)
            assert self._exactly(2) == b"\r\n"
            yield data
        raise EOFError("the body lacks its last chunk")

    def is_at_end(self) -> bool:
        """Waits for another byte, or for the close."""
        return self.reader.read(1) == b""

    def _exactly(self, count: int) -> bytes:
        data = self.reader.read(count)
        if len(data) < count:
            raise EOFError(f"{len(data)} bytes came of {count}")
        return data
