# Each case is played by `trimtab test` and by a host, and both must end as it expects. The harness gives
# `$parent`, `$home` and `$far` names of their own, and the puppet its config.
name: a child that is no longer ensured is pruned, and one that is kept or only retained is not
object:
  spec:
    steps: [{op: keep, kind: ConfigMap, name: kept}]
children:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: kept}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: dropped}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: retained, annotations: {trimtab.dev/retain: "true"}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: spent, annotations: {trimtab.dev/retain: "true", trimtab.dev/prunable: "true"}}}
expect: {outcome: converged, reason: "", deleted: [ConfigMap $home/dropped, ConfigMap $home/spent]}
---
name: a run that is progressing prunes nothing
object: {spec: {verdict: progressing}}
children: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]
expect: {outcome: progressing, reason: "", deleted: []}
---
name: nor does one that fails
object: {spec: {verdict: terminal}}
children: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]
expect: {outcome: terminal, reason: Scripted, deleted: []}
---
name: a failed keep fails the run even if the guest ignores it
object:
  spec:
    steps: [{op: keep, kind: ConfigMap, name: a, options: {misspelt: true}, try: true}]
children: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]
expect: {outcome: failed, reason: BadRequest, deleted: []}
---
name: and so does a failed ensure
object:
  spec:
    steps: [{op: ensure, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}, try: true}]
children: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]
given: [{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}]
expect: {outcome: failed, reason: NotOwned, deleted: []}
---
name: what holds data is pruned only if it is prunable
object: {spec: {}}
children:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: scratch, annotations: {trimtab.dev/prunable: "true"}}
    spec: *claim
expect: {outcome: converged, reason: "", deleted: [PersistentVolumeClaim $home/scratch]}
---
name: takeFrom does not take an object that is nobody's child
object:
  spec:
    steps: [{op: ensure, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}, options: {takeFrom: [other]}}]
given: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]
expect: {outcome: failed, reason: NotOwned, deleted: []}
---
name: nor the child of a parent that it does not name
object:
  spec:
    steps: [{op: ensure, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}, options: {takeFrom: [other]}}]
given: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {trimtab.dev/parent: $home/third}}}]
expect: {outcome: failed, reason: NotOwned, deleted: []}
---
name: it takes the child of one that it names
object:
  spec:
    steps: [{op: ensure, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}}, options: {takeFrom: [other]}}]
given: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {trimtab.dev/parent: $home/other}}}]
expect: {outcome: converged, reason: "", deleted: []}
---
name: a deselection prunes all but what is retained or kept
finalize: Deselected
object:
  spec:
    finalize: [{op: keep, kind: ConfigMap, name: kept}]
children:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: kept}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: dropped}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: retained, annotations: {trimtab.dev/retain: "true"}}}
expect: {outcome: converged, reason: "", deleted: [ConfigMap $home/dropped]}
---
name: a deletion takes the children in other namespaces, unless they are retained
finalize: Deleted
object: {spec: {}}
children:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: remote, namespace: $far}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: retained, namespace: $far, annotations: {trimtab.dev/retain: "true"}}}
expect: {outcome: converged, reason: "", deleted: [ConfigMap $far/remote]}
---
name: a failed ensure does not hold up a deletion
finalize: Deleted
object:
  spec:
    finalize: [{op: ensure, object: {apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}, try: true}]
given: [{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}]
expect: {outcome: converged, reason: "", deleted: []}
