# Set your image in an overlay. The namespace cannot be changed that way, since the janitor's
# policy names it inside an expression: use the chart for another.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, crds.yaml, rbac.yaml, janitor.yaml, user-roles.yaml, host.yaml]
