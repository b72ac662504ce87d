"""Every failure that a user can cause or must act on. The message says what to change."""


class OwlstreamError(Exception):
    status = 500


class Unauthenticated(OwlstreamError):
    status = 401


class Forbidden(OwlstreamError):
    status = 403


class NotFound(OwlstreamError):
    status = 404


class TooSlow(OwlstreamError):
    status = 408


class Conflict(OwlstreamError):
    status = 409


class TooLarge(OwlstreamError):
    status = 413


class InvalidInput(OwlstreamError):
    status = 422


class Unavailable(OwlstreamError):
    """The same call may succeed later."""

    status = 503
