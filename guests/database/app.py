"""A Database operator: PostgreSQL with a drawn password, nightly backups and an entry in an outside inventory."""

import json
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import children
import webhooks
from trimtab import (
    Cause,
    Context,
    Controller,
    Failure,
    Kind,
    Module,
    Object,
    Outcome,
    converged,
    kinds,
    progressing,
    with_condition,
)

DATABASE = Kind("example.trimtab.dev/v2", "Database", "databases")
CRD = Path(__file__).with_name("crd.yaml").read_text(encoding="utf-8")


def module(config: Object) -> Module:
    if unknown := config.keys() - {"inventory"}:
        raise ValueError(f"unknown field {', '.join(unknown)}; this guest takes only inventory")
    inventory = str(config.get("inventory", "")).rstrip("/")
    databases = Controller(
        "database",
        DATABASE,
        partial(reconcile, inventory),
        finalize=partial(finalize, inventory),
        mutate=webhooks.mutate,
        validate=webhooks.validate,
        validate_delete=webhooks.validate_delete,
        convert=webhooks.convert,
        owns=[kinds.SECRET, kinds.SERVICE, children.CLAIM, children.STATEFUL_SET, children.CRON_JOB],
        egress=[destination(inventory)] if inventory else [],
    )
    return Module("database", "0.1.0", [databases], crds=[CRD])


def destination(inventory: str) -> str:
    url = urlsplit(inventory)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("inventory must be a URL, such as https://inventory.example.org")
    return url.netloc if url.port else f"{url.netloc}:{443 if url.scheme == 'https' else 80}"


def reconcile(inventory: str, cx: Context, database: Object) -> Outcome:
    metadata, status = database["metadata"], database.get("status", {})
    # The data is of no use without its password, so both outlive the Database.
    cx.ensure(children.password(database), update="Never", retain=True)
    cx.ensure(children.claim(database, "data"), retain=True)
    cx.ensure(children.claim(database, "backups"), retain=True)
    cx.ensure(children.service(database))
    server = cx.ensure(children.server(database))
    cx.ensure(children.backup(database))

    if inventory and status.get("inventory") != entry_of(inventory, database):
        send(cx, "PUT", entry_of(inventory, database), {"namespace": metadata["namespace"], "name": metadata["name"]})

    is_ready = server.get("status", {}).get("readyReplicas") == 1
    reason = "Running" if is_ready else "Starting"
    status = {
        "inventory": entry_of(inventory, database) if inventory else None,
        "observedGeneration": metadata["generation"],
        "conditions": with_condition(status.get("conditions"), "Ready", is_ready, reason),
    }
    return converged(status) if is_ready else progressing(status)


def finalize(inventory: str, cx: Context, database: Object, _: Cause) -> Outcome:
    if inventory:
        send(cx, "DELETE", entry_of(inventory, database), None)
    return converged()


def entry_of(inventory: str, database: Object) -> str:
    """Named after the object, so that a repeated PUT makes no second entry, even after a restore from backup."""
    return f"{inventory}/databases/{database['metadata']['namespace']}/{database['metadata']['name']}"


def send(cx: Context, method: str, url: str, body: Object | None) -> None:
    response = cx.http(method, url, headers={"Content-Type": "application/json"}, body=json.dumps(body) if body else "")
    if response.status >= 300 and (method, response.status) != ("DELETE", 404):
        raise Failure("InventoryFailed", f"{method} {url} has answered {response.status}")
