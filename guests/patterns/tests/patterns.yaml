name: a Deployment with several replicas gets a budget
controller: budget
object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 3, selector: {matchLabels: {app: web}}}}
expect:
  outcome: converged
  children:
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      name: web
    spec:
      maxUnavailable: 1
      selector:
        matchLabels:
          app: web
---
name: the budget goes when one replica is left
controller: budget
object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 1}}
children:
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}}
expect:
  outcome: converged
  deleted:
  - PodDisruptionBudget default/web
---
name: a Pod gets the label and keeps its own
controller: label
object: {apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}}, spec: {serviceAccountName: reader}}
expect:
  outcome: converged
  written:
  - apiVersion: v1
    kind: Pod
    metadata:
      labels:
        account: reader
        app: web
      name: web
      namespace: default
    spec:
      serviceAccountName: reader
---
name: a Secret is copied to the namespaces that ask
controller: copy
object: {apiVersion: v1, kind: Secret, metadata: {name: pull}, type: Opaque, data: {key: dmFsdWU=}}
given:
  - {apiVersion: v1, kind: Namespace, metadata: {name: asks, labels: {example.org/wants-copies: ""}}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: other}}
expect:
  outcome: converged
  children:
  - apiVersion: v1
    data:
      key: dmFsdWU=
    kind: Secret
    metadata:
      name: pull
      namespace: asks
    type: Opaque
---
name: a password is drawn once
controller: password
object: {apiVersion: v1, kind: ServiceAccount, metadata: {name: db}}
expect:
  outcome: converged
  children:
  - apiVersion: v1
    kind: Secret
    metadata:
      name: db-password
    stringData:
      password: 023f37203a2476c42566a61cc55c3ca8
---
name: a script gets a Job
controller: migrate
object: {apiVersion: v1, kind: ConfigMap, metadata: {name: schema}, data: {sql: select 1}}
expect:
  outcome: progressing
  requeueAfter: 6s
  children:
  - apiVersion: batch/v1
    kind: Job
    metadata:
      annotations:
        jobs.trimtab.dev/run: "{\"number\":1,\"inputs\":\"1dd50cf1060a6ce6d237df3ca9e69ff3\",\"pod\":\"f0c9e9b42346b63e8b762a15c59acaab\"}"
      name: schema
      namespace: null
    spec:
      template:
        spec:
          containers:
          - args:
            - psql
            - -c
            - select 1
            image: postgres:17
            name: psql
          restartPolicy: Never
  written:
  - apiVersion: v1
    data:
      sql: select 1
    kind: ConfigMap
    metadata:
      annotations:
        last-run.jobs.trimtab.dev/schema: "{\"number\":1,\"inputs\":\"1dd50cf1060a6ce6d237df3ca9e69ff3\",\"pod\":\"f0c9e9b42346b63e8b762a15c59acaab\"}"
      name: schema
      namespace: default
---
name: a Service is registered
controller: dns
object: {apiVersion: v1, kind: Service, metadata: {name: web, uid: "7"}, spec: {clusterIP: 10.0.0.7}}
http:
  - {method: PUT, url: "https://dns.example.org/records/7"}
expect:
  outcome: converged
  requeueAfter: 5m
  requests:
  - PUT https://dns.example.org/records/7
---
name: a Service stays until its record has gone
controller: dns
finalize: Deleted
object: {apiVersion: v1, kind: Service, metadata: {name: web, uid: "7"}}
http:
  - {method: DELETE, url: "https://dns.example.org/records/7", status: 503}
expect:
  outcome: failed
  reason: StillRegistered
  message: the DNS service answered 503
  requests:
  - DELETE https://dns.example.org/records/7
