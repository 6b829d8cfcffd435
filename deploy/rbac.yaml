# The host's own identity. Everything else that it does, it does as some Reconciler's ServiceAccount.
apiVersion: v1
kind: Namespace
metadata:
  name: trimtab-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab
  namespace: trimtab-system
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
    verbs: [list, watch, impersonate]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab}
subjects: [{kind: ServiceAccount, name: trimtab, namespace: trimtab-system}]
---
# The revision store.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab
  namespace: trimtab-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trimtab
  namespace: trimtab-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trimtab}
subjects: [{kind: ServiceAccount, name: trimtab, namespace: trimtab-system}]
