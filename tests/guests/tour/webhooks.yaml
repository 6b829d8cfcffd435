name: mutate reads, and rounds no number
controller: guard
config: {greeting: hello}
webhook: mutate
object: {apiVersion: test.trimtab.dev/v1, kind: Puppet, metadata: {name: a}, spec: {large: 9007199254740993}}
given: [{apiVersion: v1, kind: ConfigMap, metadata: {name: usual}, data: {text: grüße}}]
expect:
  outcome: allowed
  object: {apiVersion: test.trimtab.dev/v1, kind: Puppet, metadata: {name: a, namespace: default}, spec: {large: 9007199254740993, label: grüße}}
---
name: both see the old object, and validate warns
controller: guard
config: {greeting: hello}
webhook: validate
object: {apiVersion: test.trimtab.dev/v1, kind: Puppet, metadata: {name: a}, spec: {}}
old: {apiVersion: test.trimtab.dev/v1, kind: Puppet, metadata: {name: a}, spec: {label: first}}
expect:
  outcome: allowed
  warnings: [it was first]
---
name: validate refuses
controller: guard
config: {greeting: hello}
webhook: validate
object: {apiVersion: test.trimtab.dev/v1, kind: Puppet, metadata: {name: a}, spec: {label: a, fail: not today}}
expect:
  outcome: refused
  reason: Refused
  message: not today
---
name: a deletion is allowed
controller: guard
config: {greeting: hello}
webhook: validateDelete
object: {apiVersion: test.trimtab.dev/v1, kind: Puppet, metadata: {name: a}, spec: {label: a}}
expect:
  outcome: allowed
---
name: a deletion is refused
controller: guard
config: {greeting: hello}
webhook: validateDelete
object: {apiVersion: test.trimtab.dev/v1, kind: Puppet, metadata: {name: a}, spec: {label: a, sealed: b}}
expect:
  outcome: refused
  reason: Sealed
---
name: convert renames
controller: guard
config: {greeting: hello}
webhook: convert
object: {apiVersion: test.trimtab.dev/v1, kind: Puppet, metadata: {name: a}, spec: {label: a, other: [1]}}
to: test.trimtab.dev/v2
expect:
  outcome: allowed
  object: {apiVersion: test.trimtab.dev/v2, kind: Puppet, metadata: {name: a, namespace: default}, spec: {tag: a, other: [1]}}
