name: a new Database is entered in the inventory, and waits for its server
config: {inventory: "https://inventory.example.org"}
object:
  apiVersion: example.trimtab.dev/v2
  kind: Database
  metadata: {name: orders}
  spec: {storage: 2Gi, backupSchedule: "0 2 * * *"}
http:
  - {method: PUT, url: "https://inventory.example.org/databases/default/orders", status: 201}
expect:
  outcome: progressing
  requests: ["PUT https://inventory.example.org/databases/default/orders"]
---
name: a Database does not go while its entry cannot be deleted
config: {inventory: "https://inventory.example.org"}
finalize: Deleted
object: {apiVersion: example.trimtab.dev/v2, kind: Database, metadata: {name: orders}}
http:
  - {method: DELETE, url: "https://inventory.example.org/databases/default/orders", status: 503}
expect: {outcome: failed, reason: InventoryFailed}
---
name: an entry that has gone already is no fault
config: {inventory: "https://inventory.example.org"}
finalize: Deleted
object: {apiVersion: example.trimtab.dev/v2, kind: Database, metadata: {name: orders}}
http:
  - {method: DELETE, url: "https://inventory.example.org/databases/default/orders", status: 404}
expect: {outcome: converged}
