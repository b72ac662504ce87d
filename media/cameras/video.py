"""Video files, webcams and RTSP, through PyAV. Import this only when one is read: PyAV is an extra."""

import math
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, cast

from PIL import Image

from ...contract.errors import InvalidInput
from .addresses import CameraUrl, Webcam
from .capture import CAMERA_TIMEOUT, CameraError, Capture
from .newest_frame import Backlog, EncodedFrame
from .rtsp_relay import Relay

try:
    import av
    from av.container import InputContainer
    from av.video.codeccontext import VideoCodecContext
    from av.video.stream import VideoStream
except ImportError as error:
    raise InvalidInput("Videos, webcams and RTSP need PyAV, the `cameras` extra. Run `pip install av`.") from error

# Over UDP, lost packets smear the picture. The short analysis is for a quick first frame.
_NETWORK = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video", "analyzeduration": "1000000"}
# Before 19, PyAV fails on a tag that is not UTF-8 unless it is told not to. From 19, it cannot be told.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
_KEY_FRAME_TIMEOUT = 60
_CLOCK_TOLERANCE = 0.001  # Matroska counts in milliseconds


def recorded(file: Path, name: str, rate: float) -> Iterator[Capture]:
    """`rate` frames for each second of the video, each with its time in `ref`."""
    with _as_camera_errors(name), av.open(str(file.absolute()), **_ANY_TAGS) as container:
        stream = _video_in(container, name)
        began = _creation_time(container)
        clock = None
        last_slot = -1
        damaged = 0
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                damaged += 1
                continue
            damaged += packet.is_corrupt
            for frame in frames:
                clock = clock or _Clock(frame, stream)
                seconds = clock.seconds_to(frame)
                slot = math.floor((seconds + _CLOCK_TOLERANCE) * rate)
                if slot != last_slot:
                    last_slot = slot
                    captured_at = began and began + timedelta(seconds=seconds)
                    yield Capture(_upright(frame), captured_at, f"{name}#t={seconds:.3f}")
        if damaged or not clock:
            raise CameraError(f"{name} is damaged or cut short: {damaged or 'its'} frames could not be decoded.")


def live(address: CameraUrl | Webcam) -> Generator[Capture]:
    """The newest frame, each time that one is asked for."""
    with _as_camera_errors(address):
        container = _connect(address)
        try:
            stream = _video_in(container, address)
            decoder = _decoder_like(stream.codec_context)
        except BaseException:
            container.close()
            raise
    with closing(Backlog(_encoded_frames(container, stream, address))) as backlog, _as_camera_errors(address):
        while True:
            yield _newest(backlog, decoder, address)


def _connect(address: CameraUrl | Webcam) -> InputContainer:
    if isinstance(address, Webcam):
        return av.open(str(address.device), format="v4l2", timeout=CAMERA_TIMEOUT)
    only_relayed = address.always_relayed or address.scheme == "rtsps"
    if not only_relayed:
        with suppress(av.HTTPUnauthorizedError):  # it may be a Digest that FFmpeg lacks
            return av.open(address.secret, options=_NETWORK, timeout=CAMERA_TIMEOUT, **_ANY_TAGS)
    # Over UDP, the video would go round the relay, and its TLS.
    options = _NETWORK | ({"rtsp_transport": "tcp"} if only_relayed else {})
    with closing(Relay(address)) as relay:
        try:
            return av.open(relay.url, options=options, timeout=CAMERA_TIMEOUT, **_ANY_TAGS)
        except av.FFmpegError as error:
            raise relay.failure or error from None


class _Clock:
    """Seconds since a video's first frame. A raw stream has no timestamps, so its frames are counted."""

    def __init__(self, first: av.VideoFrame, stream: VideoStream) -> None:
        self._start = first.time or 0
        self._rate = float(stream.guessed_rate or 25)
        self._frames = 0

    def seconds_to(self, frame: av.VideoFrame) -> float:
        self._frames += 1
        return (self._frames - 1) / self._rate if frame.pts is None else frame.time - self._start


@contextmanager
def _as_camera_errors(shown: object) -> Iterator[None]:
    """PyAV's own errors quote the whole URL."""
    try:
        yield
    except av.ExitError:
        raise CameraError(f"{shown} sent nothing for {CAMERA_TIMEOUT:g} s.") from None
    except av.HTTPUnauthorizedError:
        raise CameraError(f"{shown} refused the user name and password.") from None
    except av.FFmpegError as error:
        raise CameraError(f"{shown} cannot be read: {error.strerror}.") from None


def _video_in(container: InputContainer, shown: object) -> VideoStream:
    stream = container.streams.best("video")
    if not isinstance(stream, VideoStream) or not stream.codec_context:
        raise CameraError(f"{shown} holds no video that can be decoded.")
    return stream


def _creation_time(container: InputContainer) -> datetime | None:
    with suppress(ValueError):
        created = datetime.fromisoformat(container.metadata.get("creation_time", ""))
        return created if created.tzinfo and created.year > 1970 else None  # a recorder with no clock says 1970
    return None


def _decoder_like(original: VideoCodecContext) -> VideoCodecContext:
    """One of its own, since the stream's is freed by the thread that reads it."""
    decoder = cast(VideoCodecContext, av.CodecContext.create(original.name, "r"))
    decoder.extradata, decoder.width, decoder.height = original.extradata, original.width, original.height
    if original.pix_fmt:
        decoder.pix_fmt = original.pix_fmt
    return decoder


def _encoded_frames(container: InputContainer, stream: VideoStream, shown: object) -> Generator[EncodedFrame]:
    intra_only = stream.codec_context.codec.intra_only
    with container, _as_camera_errors(shown):
        for packet in container.demux(stream):
            if packet.size:
                yield EncodedFrame(bytes(packet), intra_only or packet.is_keyframe)


def _newest(backlog: Backlog, decoder: VideoCodecContext, shown: object) -> Capture:
    arrived, deadline = 0, time.monotonic() + _KEY_FRAME_TIMEOUT
    while time.monotonic() < deadline:
        encoded_frames, dropped = backlog.take()
        if dropped:
            decoder.flush_buffers()
        arrived += dropped + len(encoded_frames)
        if frame := _last_frame(decoder, encoded_frames):
            return Capture(_upright(frame), encoded_frames[-1].arrived_at, passed_over=arrived - 1)
    raise CameraError(f"{shown} sent no frame that could be decoded for {_KEY_FRAME_TIMEOUT} s.")


def _last_frame(decoder: VideoCodecContext, encoded_frames: list[EncodedFrame]) -> av.VideoFrame | None:
    last = None
    for encoded in encoded_frames:
        with suppress(av.InvalidDataError):  # joined between key frames, or damaged on the way
            for frame in decoder.decode(av.Packet(encoded.data)):
                last = last if frame.is_corrupt else frame
    return last


def _upright(frame: av.VideoFrame) -> Image.Image:
    # Through NumPy, since `to_image` takes eight times as long.
    return Image.fromarray(frame.to_ndarray(format="rgb24")).rotate(frame.rotation, expand=True)
