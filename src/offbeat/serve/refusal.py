"""A refusal with a status of its own; any other error in a request is 422."""

from offbeat.errors import OffbeatError


class RefusalError(OffbeatError):
    """A request that is not scored."""

    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.headers = headers
