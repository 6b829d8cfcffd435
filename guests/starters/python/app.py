from pathlib import Path

from trimtab import Context, Controller, Kind, Module, Object, Outcome, converged, kinds

GREETING = Kind("__NAME__.example.org/v1", "Greeting", "greetings")
# A compiled guest can read files only here, at the top, which runs when it is built.
CRD = Path(__file__).with_name("crd.yaml").read_text(encoding="utf-8")


def module(config: Object) -> Module:
    if config:
        raise ValueError(f"unknown field {', '.join(config)}; this guest takes no config")
    greetings = Controller("greeting", GREETING, reconcile, owns=[kinds.CONFIG_MAP])
    return Module("__NAME__", "0.1.0", [greetings], crds=[CRD])


def reconcile(cx: Context, greeting: Object) -> Outcome:
    """Says what should exist. The host writes what differs, and deletes children that are no longer ensured."""
    cx.ensure(
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": greeting["metadata"]["name"]},
            "data": {"message": f"Hello, {greeting['spec']['who']}!"},
        }
    )
    return converged({"observedGeneration": greeting["metadata"]["generation"]})
