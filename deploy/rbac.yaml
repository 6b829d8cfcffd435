# Generated from chart/templates/rbac.yaml by `make generate`.
---
# The host's own identity. Everything else that it does, it does as some Reconciler's ServiceAccount.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab
  namespace: "trimtab-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab
rules:
  - apiGroups: [trimtab.dev]
    resources: [reconcilers, clusterreconcilers]
    verbs: [get, list, watch, patch]
  - apiGroups: [trimtab.dev]
    resources: [reconcilers/status, clusterreconcilers/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch, patch, impersonate]
  # With serviceaccounts above: for a finalizer that keeps a Reconciler's rights until it has finalized its objects.
  # Without bind or escalate, this cannot grant a right that the host lacks.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Before it deletes a child, whether a volume claim would go with that.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list]
  # When a guest stops setting replicas, whether an autoscaler is to have them.
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-webhooks
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch, create, patch, delete]
---
# Bind this to whoever collects metrics.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab}
subjects: [{kind: ServiceAccount, name: trimtab, namespace: "trimtab-system"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-webhooks
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-webhooks}
subjects: [{kind: ServiceAccount, name: trimtab, namespace: "trimtab-system"}]
---
# To check who asks for metrics or a recording.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-reviews
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects: [{kind: ServiceAccount, name: trimtab, namespace: "trimtab-system"}]
---
# The revision store, the webhooks' certificates, the replicas' Leases, and the janitor.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-state
  namespace: "trimtab-system"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [trimtab-janitor]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trimtab-state
  namespace: "trimtab-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trimtab-state}
subjects: [{kind: ServiceAccount, name: trimtab, namespace: "trimtab-system"}]
