"""The system's Chromium, for the console's benchmark and tests."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, sync_playwright

from ..contract.errors import InvalidInput

_NO_CONTACT_OUTSIDE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@contextmanager
def chromium(*flags: str) -> Iterator[Browser]:
    if not (program := shutil.which("chromium")):
        raise InvalidInput("Chromium is not on the PATH. On Debian, run `apt install chromium`.")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=[*_NO_CONTACT_OUTSIDE, *flags]) as browser,
    ):
        yield browser
