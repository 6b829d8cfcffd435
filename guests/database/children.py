"""The objects that make up a Database."""

import secrets

from trimtab import Kind, Object

CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")

# A dump that fails must not replace the one of a week ago.
DUMP = 'pg_dump --format=custom --file=/backups/partial && mv /backups/partial "/backups/$(date +%a).dump"'


def password(database: Object) -> Object:
    return child(database, "v1", "Secret", "password", stringData={"password": secrets.token_urlsafe(24)})


def claim(database: Object, name: str) -> Object:
    resources = {"requests": {"storage": database["spec"]["storage"]}}
    return child(database, "v1", CLAIM.kind, name, spec={"accessModes": ["ReadWriteOnce"], "resources": resources})


def service(database: Object) -> Object:
    return child(database, "v1", "Service", "postgres", spec={"selector": labels(database), "ports": [{"port": 5432}]})


def server(database: Object) -> Object:
    container = {
        "env": [password_as(database, "POSTGRES_PASSWORD"), {"name": "PGDATA", "value": "/data/postgres"}],
        "readinessProbe": {"exec": {"command": ["pg_isready", "--host=127.0.0.1"]}, "periodSeconds": 2},
    }
    spec = {
        "serviceName": name_of(database, "postgres"),
        "selector": {"matchLabels": labels(database)},
        "template": {"metadata": {"labels": labels(database)}, "spec": pod(database, container, "data")},
    }
    return child(database, STATEFUL_SET.api_version, STATEFUL_SET.kind, "postgres", spec=spec)


def backup(database: Object) -> Object:
    connection = [{"name": "PGHOST", "value": name_of(database, "postgres")}, {"name": "PGUSER", "value": "postgres"}]
    container = {"command": ["sh", "-c", DUMP], "env": [*connection, password_as(database, "PGPASSWORD")]}
    job = {"template": {"spec": pod(database, container, "backups") | {"restartPolicy": "OnFailure"}}}
    spec = {"schedule": database["spec"]["backupSchedule"], "concurrencyPolicy": "Forbid", "jobTemplate": {"spec": job}}
    return child(database, CRON_JOB.api_version, CRON_JOB.kind, "backup", spec=spec)


def pod(database: Object, container: Object, volume: str) -> Object:
    mounts = [{"name": volume, "mountPath": f"/{volume}"}]
    return {
        "automountServiceAccountToken": False,
        "containers": [{"name": "postgres", "image": database["spec"]["image"], "volumeMounts": mounts, **container}],
        "volumes": [{"name": volume, "persistentVolumeClaim": {"claimName": name_of(database, volume)}}],
    }


def password_as(database: Object, variable: str) -> Object:
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": name_of(database, "password"), "key": "password"}}}


def labels(database: Object) -> Object:
    return {"example.trimtab.dev/database": database["metadata"]["name"]}


def name_of(database: Object, part: str) -> str:
    """The schema keeps a Database's name short enough for every kind."""
    return f"{database['metadata']['name']}-{part}"


def child(database: Object, api_version: str, kind: str, part: str, **fields: Object) -> Object:
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name_of(database, part)}, **fields}
