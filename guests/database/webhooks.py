"""What a Database may be, and how its two versions map to each other."""

import zlib

from trimtab import Context, Failure, Object

SIZE_FIELD = {"example.trimtab.dev/v1": "size", "example.trimtab.dev/v2": "storage"}
UNITS = {"Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40}


def mutate(_: Context, database: Object, old: Object | None) -> Object:
    """Defaults that a schema cannot give. What a manifest leaves out stays as it was."""
    spec, former = database.setdefault("spec", {}), old["spec"] if old else {}
    spec.setdefault("storage", former.get("storage", "1Gi"))
    # So that not all backups start at once.
    minute = zlib.crc32(database["metadata"].get("name", "").encode()) % 60
    spec.setdefault("backupSchedule", former.get("backupSchedule", f"{minute} 2 * * *"))
    return database


def validate(cx: Context, database: Object, old: Object | None) -> None:
    spec = database["spec"]
    # One that is older than the webhooks may have no size.
    former = old and old["spec"].get("storage")
    if former and in_bytes(spec["storage"]) < in_bytes(former):
        raise Failure("Shrinks", f"a volume cannot shrink; ask for {former} or more")
    if not spec["backupSchedule"].startswith("@") and len(spec["backupSchedule"].split()) != 5:
        raise Failure("InvalidSchedule", "backupSchedule must have five fields, as in 0 2 * * *")
    if spec["image"].endswith(":latest"):
        cx.warn("a new major version of PostgreSQL cannot open this data; name a version in the image")


def validate_delete(_: Context, database: Object) -> None:
    if database["spec"].get("deletionProtection"):
        raise Failure("Protected", "set spec.deletionProtection to false first")


def convert(database: Object, api_version: str) -> Object:
    spec, field = database.get("spec", {}), SIZE_FIELD[database["apiVersion"]]
    if field in spec:
        spec[SIZE_FIELD[api_version]] = spec.pop(field)
    return database


def in_bytes(size: str) -> int:
    """The schema has checked its form."""
    return int(size[:-2]) * UNITS[size[-2:]]
