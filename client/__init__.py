"""What a robot or a script runs to talk to the service."""

from ..contract.errors import OwlstreamError, Unavailable
from .api import AsyncClient, Client
from .spool import Spool

__all__ = ["AsyncClient", "Client", "OwlstreamError", "Spool", "Unavailable"]
