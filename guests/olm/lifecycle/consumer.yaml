# Bind this, with a ClusterRoleBinding, to whoever may ask the lifecycle servers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifecycle-server-consumer
rules:
  - apiGroups: [lifecycle.olm.openshift.io]
    resources: [lifecycles]
    verbs: [get]
