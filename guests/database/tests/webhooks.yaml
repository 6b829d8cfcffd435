name: a new Database gets a size, and a minute of its own for backups
webhook: mutate
object: {apiVersion: example.trimtab.dev/v2, kind: Database, metadata: {name: orders}}
expect:
  outcome: allowed
  object:
    apiVersion: example.trimtab.dev/v2
    kind: Database
    metadata: {name: orders, namespace: default}
    spec: {storage: 1Gi, image: "docker.io/library/postgres:17", backupSchedule: "2 2 * * *"}
---
name: the size may not shrink, in any unit
webhook: validate
old: {apiVersion: example.trimtab.dev/v2, kind: Database, metadata: {name: orders}, spec: {storage: 2Gi}}
object: {apiVersion: example.trimtab.dev/v2, kind: Database, metadata: {name: orders}, spec: {storage: 2000Mi}}
expect: {outcome: refused, reason: Shrinks}
---
name: an image with no version gets a warning
webhook: validate
object: {apiVersion: example.trimtab.dev/v2, kind: Database, metadata: {name: orders}, spec: {image: "postgres:latest"}}
expect:
  outcome: allowed
  warnings: [a new major version of PostgreSQL cannot open this data; name a version in the image]
---
name: a protected Database cannot be deleted
webhook: validateDelete
object: {apiVersion: example.trimtab.dev/v2, kind: Database, metadata: {name: orders}, spec: {deletionProtection: true}}
expect: {outcome: refused, reason: Protected}
---
name: size in v1 is storage in v2
webhook: convert
to: example.trimtab.dev/v2
object: {apiVersion: example.trimtab.dev/v1, kind: Database, metadata: {name: orders}, spec: {size: 2Gi, image: "postgres:16"}}
expect:
  outcome: allowed
  object:
    apiVersion: example.trimtab.dev/v2
    kind: Database
    metadata: {name: orders, namespace: default}
    spec: {storage: 2Gi, image: "postgres:16"}
