"""Names and conditions."""

import hashlib
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from .kinds import Object


def child_name(base: str, suffix: str) -> str:
    """The two joined by a dash, as a name that any kind accepts. If it has to be altered, it ends in a hash."""
    text = f"{base}-{suffix}"
    name = re.sub("[^a-zA-Z0-9]", "-", text).lower()
    if not name[0].isalpha():
        name = "x" + name
    if name == text and len(name) <= 63 and not name.endswith("-"):
        return name
    return f"{name[:54].rstrip('-')}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def with_condition(
    conditions: Sequence[Object] | None,
    type: str,
    holds: bool | None,
    reason: str,
    message: str = "",
    generation: int | None = None,
) -> list[Object]:
    """`conditions` with one added or replaced. Its transition time moves only if its status changes."""
    old, status = list(conditions or []), "Unknown" if holds is None else str(holds)
    times = (it.get("lastTransitionTime") for it in old if (it["type"], it["status"]) == (type, status))
    since = next(times, None) or datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
    new: Object = {"type": type, "status": status, "reason": reason, "message": message, "lastTransitionTime": since}
    if generation is not None:
        new["observedGeneration"] = generation
    replaced = [new if it["type"] == type else it for it in old]
    return replaced if new in replaced else [*old, new]
