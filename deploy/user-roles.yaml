# Generated from chart/templates/user-roles.yaml by `make generate`.
---
# Adds Reconcilers to Kubernetes' own roles. Whoever may edit a namespace can already run a Pod as
# any ServiceAccount in it, so this gives them no new identity.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-edit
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
  name: trimtab-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [trimtab.dev]
    resources: [reconcilers]
    verbs: [get, list, watch]
---
# A CRD that is among one tenant's own manifests is still every tenant's, and deleting it deletes all their objects.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trimtab-shared-crds
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [apiextensions.k8s.io], apiVersions: ["*"], resources: [customresourcedefinitions], operations: [DELETE]}
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: ["*"], resources: [clusterroles], operations: [DELETE]}
  matchConditions:
    - name: printed-with-an-installation
      expression: |-
        has(oldObject.metadata.annotations) && 'trimtab.dev/installed-as' in oldObject.metadata.annotations
        && (oldObject.kind != 'ClusterRole' || 'trimtab.dev/for-crd' in oldObject.metadata.annotations)
        && !('helm.sh/resource-policy' in oldObject.metadata.annotations)
        && !(has(oldObject.metadata.managedFields) && oldObject.metadata.managedFields.exists(it, it.manager == 'trimtab-install'))
  validations:
    - expression: "false"
      message: other namespaces may use this; to delete it all the same, remove its annotation trimtab.dev/installed-as
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trimtab-shared-crds
spec:
  policyName: trimtab-shared-crds
  validationActions: [Deny]
