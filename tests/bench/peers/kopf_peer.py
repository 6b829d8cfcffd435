"""Run it with `kopf run --standalone --namespace NAMESPACE`."""

import logging
from typing import Any

import kopf
from kubernetes import client, config

CONCURRENCY = 16

config.load_kube_config()
_connection = client.Configuration.get_default_copy()
_connection.connection_pool_maxsize = CONCURRENCY
_core = client.CoreV1Api(client.ApiClient(_connection))


@kopf.on.startup()
def configure(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.execution.max_workers = CONCURRENCY
    settings.posting.level = logging.WARNING


@kopf.on.create("test.trimtab.dev", "v1", "items")
@kopf.on.update("test.trimtab.dev", "v1", "items")
def reconcile(body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
    name, namespace = body.meta.name, body.meta.namespace
    data = {"value": str(body.spec["value"])}
    child = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
    kopf.append_owner_reference(child)
    try:
        _core.create_namespaced_config_map(namespace, child)
    except client.ApiException as error:
        if error.status != 409:
            raise
        _core.patch_namespaced_config_map(name, namespace, child)
    patch.status["observedGeneration"] = body.meta["generation"]
