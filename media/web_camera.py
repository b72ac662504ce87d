"""Cameras that speak HTTP: a snapshot for each request, or a Motion-JPEG stream. Their pictures are not re-encoded."""

import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

import httpx

from ..contract.values import now
from .addresses import CameraUrl, network_options
from .backlog import MOST_BYTES, Backlog, Piece
from .capture import CAMERA_TIMEOUT, CameraError, Capture
from .files import is_picture

_PART_HEADERS = re.compile(rb"\s*\S.{0,4096}?\r?\n\r?\n", re.DOTALL)
_CONTENT_LENGTH = re.compile(rb"content-length:\s*(\d+)", re.IGNORECASE)
_BOUNDARY = re.compile(r'boundary\s*=\s*"?-*([^";]+)', re.IGNORECASE)  # cameras disagree about the dashes


def live(address: CameraUrl) -> Generator[Capture]:
    """The newest picture, each time that one is asked for."""
    options = network_options(address.secret)
    with _explained(address), httpx.Client(timeout=CAMERA_TIMEOUT, follow_redirects=True, **options) as http:
        while True:
            response = _get(http, address)
            if boundary := _BOUNDARY.search(response.headers.get("content-type", "")):
                with closing(Backlog(_parts(response, f"--{boundary[1].strip()}".encode(), address))) as backlog:
                    while True:
                        [piece], dropped = backlog.take()
                        yield Capture(piece.data, piece.arrived_at, passed_over=dropped)
            yield Capture(_snapshot(response, address), now())


@contextmanager
def _explained(address: CameraUrl) -> Iterator[None]:
    try:
        yield
    except (httpx.NetworkError, httpx.TimeoutException) as error:
        raise CameraError(f"{address} cannot be read: {str(error) or type(error).__name__}.") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:  # these may quote the URL
        raise CameraError(f"{address} cannot be read: {type(error).__name__}.") from None


def _get(http: httpx.Client, address: CameraUrl) -> httpx.Response:
    """The password is sent only in the way that the camera asks for, since Basic would expose one meant for Digest."""
    url = httpx.URL(address.secret)
    request = http.build_request("GET", url.copy_with(userinfo=b""))
    response = http.send(request, stream=True)
    if response.status_code == 401 and url.userinfo and not http.auth:
        response.close()
        wants_digest = "digest" in response.headers.get("www-authenticate", "").lower()
        http.auth = (httpx.DigestAuth if wants_digest else httpx.BasicAuth)(url.username, url.password)
        try:
            response = http.send(request, stream=True)
        except (KeyError, NotImplementedError):  # httpx's answer to a Digest variant that it lacks
            raise CameraError(f"{address} wants a kind of Digest that is not supported. Set it to MD5.") from None
    if response.status_code == 401:
        raise CameraError(f"{address} refused the user name and password.")
    if not response.is_success:
        raise CameraError(f"{address} answered {response.status_code}. Check the URL's path.")
    return response


def _snapshot(response: httpx.Response, address: CameraUrl) -> bytes:
    kind, body = response.headers.get("content-type", "something"), bytearray()
    for chunk in () if kind.startswith("video/") else response.iter_bytes():
        body += chunk
        if len(body) > MOST_BYTES:
            break
    if len(body) > MOST_BYTES or not is_picture(bytes(body)):
        raise CameraError(f"{address} answered with {kind}, not a picture. Give its snapshot, MJPEG or RTSP URL.")
    return bytes(body)


def _parts(response: httpx.Response, boundary: bytes, address: CameraUrl) -> Generator[Piece]:
    buffer = bytearray()
    with closing(response), _explained(address):
        for chunk in response.iter_bytes():
            buffer += chunk
            while headers := _PART_HEADERS.match(buffer):
                start, length = headers.end(), _CONTENT_LENGTH.search(headers[0])
                end = start + int(length[1]) if length else buffer.find(boundary, start)
                if not start <= end <= len(buffer):
                    break
                if is_picture(part := bytes(buffer[start:end])):
                    yield Piece(part)
                del buffer[:end]
            if len(buffer) > MOST_BYTES:
                raise CameraError(f"{address} sends a stream that is not Motion-JPEG.")
