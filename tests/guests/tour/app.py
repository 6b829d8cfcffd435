"""The tour in Python. `src/lib.rs` is the same in Rust."""

import random
from collections.abc import Callable
from datetime import timedelta

from trimtab import (
    Account,
    ApiError,
    Cause,
    Context,
    Controller,
    Failure,
    Kind,
    Module,
    Object,
    Outcome,
    Rule,
    child_name,
    converged,
    with_condition,
)
from trimtab.kinds import CONFIG_MAP, DEPLOYMENT, SECRET

PUPPET = Kind("test.trimtab.dev/v1", "Puppet", "puppets")


def module(config: Object) -> Module:
    if not config.get("greeting"):
        raise ValueError("greeting must not be empty")

    def reconcile(cx: Context, puppet: Object) -> Outcome:
        return tour(cx, puppet, config["greeting"])

    rules = [Rule(CONFIG_MAP, ["update"], names=["scratch"])]
    touring = Controller(
        "tour", PUPPET, reconcile, finalize=farewell, owns=[CONFIG_MAP], may=rules, egress=["127.0.0.1:*"]
    )
    guard = Controller(
        "guard", PUPPET, rest, mutate=label, validate=check, validate_delete=spare, convert=rename, reads=[CONFIG_MAP]
    )
    return Module("tour", "1", [touring, Controller("idle", SECRET, rest), guard])


def config_map(name: str, text: str) -> Object:
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}}


def tour(cx: Context, puppet: Object, greeting: str) -> Outcome:
    spec, status = puppet["spec"], puppet.get("status", {})
    if "panic" in spec:
        raise RuntimeError(spec["panic"])
    if "fail" in spec:
        raise Failure("Refused", spec["fail"], terminal=True)
    child = child_name(puppet["metadata"]["name"], "greeting")
    cx.ensure(config_map(child, greeting), update="Recreate")
    if "sealed" in spec:
        sealed = config_map("sealed", spec["sealed"]) | {"immutable": True}
        sealed["metadata"]["labels"] = {"first": spec["label"]}
        cx.ensure(sealed, update="ApplyOrRecreate", create_only_fields=["/metadata/labels/first"])
    cx.keep(CONFIG_MAP, "absent")
    seen = status.get("seen") or plain_calls(cx, spec["url"])
    generation = puppet["metadata"]["generation"]
    conditions = with_condition(status.get("conditions"), "Ready", True, "Toured", "all seen", generation)
    cx.event("Toured", "all seen")
    cx.log("info", "toured", {"child": child})
    print(f"drew {random.random()};")
    return converged({"seen": seen, "conditions": conditions}, requeue_after=timedelta(milliseconds=200))


def code(call: Callable[[], object]) -> int | None:
    try:
        call()
    except ApiError as error:
        return error.code
    return None


def plain_calls(cx: Context, url: str) -> Object:
    cx.replace({**cx.create(config_map("scratch", "created")), "data": {"text": "replaced"}})
    conflict = code(lambda: cx.apply(config_map("scratch", "applied"), field_manager="other"))
    cx.apply(config_map("scratch", "applied"), force=True)
    cx.patch(CONFIG_MAP, "scratch", {"metadata": {"labels": {"tour": "yes"}}})
    cx.patch(CONFIG_MAP, "scratch", [{"op": "remove", "path": "/data"}], type="Json", dry_run=True)
    cx.patch(CONFIG_MAP, "scratch", {"misspelt": True}, type="Strategic")
    response = cx.http("POST", url, headers={"X-Note": "yes"}, body="grüße", timeout=timedelta(seconds=20))
    return {
        "conflict": conflict,
        "warnings": cx.take_warnings(),
        "labelled": [it["data"] for it in cx.list(CONFIG_MAP, label_selector="tour=yes")],
        "byField": len(cx.list(CONFIG_MAP, field_selector="metadata.name=scratch", live=True)),
        "hasNextPage": cx.page(CONFIG_MAP, 1).next is not None,
        "children": len(cx.children(CONFIG_MAP)),
        "elsewhere": code(lambda: cx.get(CONFIG_MAP, "scratch", namespace="default")),
        "asAnother": code(lambda: cx.get(CONFIG_MAP, "scratch", act_as=Account("default"))),
        "wrongUid": code(lambda: cx.delete(CONFIG_MAP, "scratch", uid="other")),
        "deleted": code(lambda: cx.delete(CONFIG_MAP, "scratch", propagation="Background")) is None,
        "afterwards": cx.get(CONFIG_MAP, "scratch") is not None,
        "namespaced": (cx.discover(DEPLOYMENT) or {}).get("namespaced"),
        "major": cx.server_version()["major"],
        "http": [response.status, response.body.decode()],
    }


def farewell(cx: Context, _: Object, cause: Cause) -> Outcome:
    cx.apply(config_map("farewell", cause))
    return converged()


def rest(_cx: Context, _object: Object) -> Outcome:
    return converged()


def label(cx: Context, puppet: Object, old: Object | None) -> Object:
    usual = cx.get(CONFIG_MAP, "usual") or config_map("usual", "")
    puppet["spec"].setdefault("label", old["spec"]["label"] if old else usual["data"]["text"])
    return puppet


def check(cx: Context, puppet: Object, old: Object | None) -> None:
    if "fail" in puppet["spec"]:
        raise Failure("Refused", puppet["spec"]["fail"])
    if old:
        cx.warn(f"it was {old['spec']['label']}")


def spare(_: Context, puppet: Object) -> None:
    if "sealed" in puppet["spec"]:
        raise Failure("Sealed", "it is sealed")


def rename(puppet: Object, api_version: str) -> Object:
    old, new = ("label", "tag") if api_version.endswith("v2") else ("tag", "label")
    puppet["spec"][new] = puppet["spec"].pop(old)
    return puppet
