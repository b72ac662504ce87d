"""Video files, and cameras on loopback. Frame n has a grey corner that tells n, and a red right half."""

import base64
import hashlib
import io
import itertools
import re
import socket
import socketserver
import struct
import threading
import time
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler
from urllib.parse import quote

import av
import numpy as np
from PIL import Image

from support.pictures import encode

WIDTH, HEIGHT, FPS, STEP, CYCLE = 96, 64, 10, 5, 50
USER, PASSWORD = "admin", "s3cret/#@ pass"


def picture(number):
    pixels = np.full((HEIGHT, WIDTH, 3), STEP * (number % CYCLE), np.uint8)
    pixels[:, WIDTH // 2 :] = (220, 20, 20)
    blocks = np.random.default_rng(number).integers(0, 256, (2, 3, 1), np.uint8)  # so that no two are duplicates
    pixels[HEIGHT // 2 :, : WIDTH // 2] = blocks.repeat(16, 0).repeat(16, 1)
    return Image.fromarray(pixels)


def number_in(data):
    return round(np.asarray(Image.open(io.BytesIO(data)).convert("L"))[8:16, 8:16].mean() / STEP)


def write_video(file, frames, codec="libx264", pix_fmt="yuv420p", rotation=0, **metadata):
    with av.open(str(file), "w") as container:
        container.metadata.update(metadata)
        stream = container.add_stream(codec, rate=FPS, options={"crf": "5"})
        stream.width, stream.height, stream.pix_fmt, stream.bit_rate = WIDTH, HEIGHT, pix_fmt, 1_000_000
        if rotation:
            stream.set_display_rotation(rotation)
        for number in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_image(picture(number))))
        container.mux(stream.encode())
    return file


class Loopback(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, handler, port=0):
        super().__init__(("127.0.0.1", port), handler)
        self.port, self._connections = self.server_address[1], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.hang_up()

    def finish_request(self, request, address):
        self._connections.append(request)
        with suppress(OSError):
            super().finish_request(request, address)

    def hang_up(self):
        while self._connections:
            with suppress(OSError):
                self._connections.pop().shutdown(socket.SHUT_RDWR)


class HttpHandler(BaseHTTPRequestHandler):
    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Camera(Loopback):
    """`shown` is the number of the last frame sent. It holds still at `until`, as a scene can."""

    def __init__(self, handler, port=0, auth="Digest"):
        super().__init__(handler, port)
        self.auth, self.shown, self.until, self.sent, self.authorizations = auth, -1, CYCLE - 1, 0, []
        self.pause = 1 / FPS

    def url(self, scheme, path="", password=PASSWORD):
        return f"{scheme}://{USER}:{quote(password, safe='@')}@127.0.0.1:{self.port}/{path}"

    def pictures(self):
        while True:
            self.shown, self.sent = min(self.shown + 1, self.until), self.sent + 1
            yield picture(self.shown)
            time.sleep(self.pause)

    def challenge(self, method, header):
        """None if the request is admitted."""
        self.authorizations.append(header)
        if self.auth == "Basic":
            admitted = header == "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
            return None if admitted else 'Basic realm="camera"'
        given = dict(re.findall(r'(\w+)="([^"]*)"', header))
        expected = _md5(_md5(USER, "camera", PASSWORD), "once", _md5(method, given.get("uri", "")))
        return None if given.get("response") == expected else 'Digest realm="camera", nonce="once"'


def _md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


class Web(HttpHandler):
    """/snapshot, /mjpeg, /bare (MJPEG with no lengths, as Flask examples send it), and a page at /."""

    def do_GET(self):
        path = self.path.partition("?")[0]
        if challenge := self.server.challenge("GET", self.headers.get("authorization", "")):
            self.begin(401, {"WWW-Authenticate": challenge})
        elif path == "/snapshot":
            self.begin(200, {"Content-Type": "text/plain"})
            self.wfile.write(encode(next(self.server.pictures()), quality=95))
        elif path in ("/mjpeg", "/bare"):
            self.begin(200, {"Content-Type": "multipart/x-mixed-replace; boundary=--frame"})
            for image in self.server.pictures():
                data = encode(image, quality=95)
                length = b"Content-Length: %d\r\n" % len(data) if path == "/mjpeg" else b""
                self.wfile.write(b"--frame\r\nContent-Type: image/jpeg\r\n" + length + b"\r\n" + data[:100])
                self.wfile.write(data[100:] + b"\r\n")
        else:
            self.begin(200 if path == "/" else 404, {"Content-Type": "text/html"})
            self.wfile.write(b"<html>Welcome</html>")


class Rtsp(socketserver.StreamRequestHandler):
    """H.264 in RTP, interleaved in the RTSP connection (RFC 2326 and 6184)."""

    SDP = "v=0\r\ns=camera\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"

    def handle(self):
        while request := "".join(line.decode() for line in itertools.takewhile(bytes.strip, self.rfile)):
            method, headers = request.split()[0], dict(re.findall(r"(\S+): (.*)\r", request))
            challenge = self.server.challenge(method, headers.get("Authorization", ""))
            reply = {"CSeq": headers["CSeq"], "Session": "1", "Transport": "RTP/AVP/TCP;unicast;interleaved=0-1"}
            body = self.SDP if method == "DESCRIBE" and not challenge else ""
            reply |= {"WWW-Authenticate": challenge} if challenge else {"Content-Length": len(body)}
            lines = "".join(f"{name}: {value}\r\n" for name, value in reply.items())
            self.wfile.write(f"RTSP/1.0 {'401 Unauthorized' if challenge else '200 OK'}\r\n{lines}\r\n{body}".encode())
            if method == "PLAY" and not challenge:
                self._play()

    def _play(self):
        encoder, sequence = av.CodecContext.create("libx264", "w"), itertools.count()
        encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = WIDTH, HEIGHT, "yuv420p", Fraction(1, FPS)
        encoder.options = {"tune": "zerolatency", "crf": "5", "g": "8", "sc_threshold": "0"}
        for number, image in enumerate(self.server.pictures()):
            frame = av.VideoFrame.from_image(image)
            frame.pts = number
            units = re.split(rb"\x00?\x00\x00\x01", b"".join(map(bytes, encoder.encode(frame))))[1:]
            for position, unit in enumerate(units, 1):
                marker = 0x80 * (position == len(units))
                rtp = struct.pack("!BBHII", 0x80, marker | 96, next(sequence), number * 90000 // FPS, 1) + unit
                self.wfile.write(struct.pack("!cBH", b"$", 0, len(rtp)) + rtp)


class RawVideo(socketserver.StreamRequestHandler):
    """Uncompressed frames, as a webcam gives them."""

    def handle(self):
        self.wfile.write(f"YUV4MPEG2 W{WIDTH} H{HEIGHT} F{FPS}:1 C420\n".encode())
        for image in self.server.pictures():
            self.wfile.write(b"FRAME\n" + av.VideoFrame.from_image(image).to_ndarray(format="yuv420p").tobytes())
