"""Gives back the memory that a query or a compilation has freed. The C library would keep it, thread by thread."""

import asyncio
import ctypes
import platform

EVERY_SECONDS = 10


async def give_back_memory() -> None:
    """For ever, on the one C library that needs it."""
    while platform.libc_ver()[0] == "glibc":
        await asyncio.to_thread(ctypes.CDLL(None).malloc_trim, 0)
        await asyncio.sleep(EVERY_SECONDS)
