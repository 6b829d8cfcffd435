"""The exceptions that end a run as a failure. Any other ends it as a crash."""

from typing import Any


class Failure(Exception):
    """It becomes a Warning Event on the object. A terminal one is not retried until something changes."""

    def __init__(self, reason: str, message: str, *, terminal: bool = False) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.terminal = terminal


class ApiError(Failure):
    """A refusal by the API server or the host. `code` is the HTTP status, or 0 if no answer came."""

    def __init__(self, code: int, reason: str, message: str, details: Any) -> None:
        super().__init__(reason, message)
        self.code = code
        self.details = details
