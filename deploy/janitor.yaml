# Generated from chart/templates/janitor.yaml by `make generate`.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: trimtab-janitor
  namespace: "trimtab-system"
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-janitor
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-janitor
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-janitor}
subjects: [{kind: ServiceAccount, name: trimtab-janitor, namespace: "trimtab-system"}]
---
# Deleting a namespace takes a Reconciler's rights away before it can release its objects. The host
# then does that as this ServiceAccount. RBAC cannot say "only finalizers", so the policy does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: trimtab-janitor
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["*"]}
  matchConditions:
    - name: janitor
      expression: request.userInfo.username == 'system:serviceaccount:trimtab-system:trimtab-janitor'
  variables:
    - name: before
      expression: "has(oldObject.metadata.finalizers) ? oldObject.metadata.finalizers : []"
    - name: after
      expression: "has(object.metadata.finalizers) ? object.metadata.finalizers : []"
  validations:
    - message: the janitor may only remove Trimtab's finalizers
      expression: |-
        request.operation == 'UPDATE' && (!has(request.subResource) || request.subResource == '')
        && size(variables.after) < size(variables.before)
        && variables.after.all(it, it in variables.before)
        && variables.before.all(it, it in variables.after || it.startsWith('finalizer.trimtab.dev/'))
        && [[object, oldObject], [oldObject, object]].all(pair,
          pair[0].all(field, field == 'metadata' || (field in pair[1] && pair[0][field] == pair[1][field]))
          && pair[0].metadata.all(field, field in ['finalizers', 'managedFields']
            || (field in pair[1].metadata && pair[0].metadata[field] == pair[1].metadata[field])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: trimtab-janitor
spec:
  policyName: trimtab-janitor
  validationActions: [Deny]
