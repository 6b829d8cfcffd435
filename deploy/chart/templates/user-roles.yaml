# Adds Reconcilers to Kubernetes' own roles. Whoever may edit a namespace can already run a Pod as
# any ServiceAccount in it, so this gives them no new identity.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [trimtab.dev]
    resources: [reconcilers]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [trimtab.dev]
    resources: [reconcilers]
    verbs: [get, list, watch]
