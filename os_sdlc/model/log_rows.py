"""What `logs --json` prints."""

from typing import TypedDict


class Logs(TypedDict):
    implementation_id: int
