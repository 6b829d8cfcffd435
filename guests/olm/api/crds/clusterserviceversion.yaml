# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    trimtab.dev/user-roles: view
  name: clusterserviceversions.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: ClusterServiceVersion
    plural: clusterserviceversions
    shortNames:
    - csv
    - csvs
    singular: clusterserviceversion
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.displayName
      name: Display
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.replaces
      name: Replaces
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A ClusterServiceVersion is one version of an operator.
        properties:
          spec:
            description: One version of an operator. Fields that are not listed are kept.
            properties:
              displayName:
                description: Its name for people.
                type: string
              install:
                description: How it runs.
                properties:
                  spec:
                    description: Its Deployments and their rights.
                    properties:
                      clusterPermissions:
                        description: Rights in the whole cluster.
                        items:
                          description: The rights of one ServiceAccount.
                          properties:
                            rules:
                              description: The rules of its role.
                              items:
                                description: >-
                                  PolicyRule holds information that describes a policy rule, but does not contain
                                  information about who the rule applies to or which namespace the rule applies to.
                                properties:
                                  apiGroups:
                                    description: >-
                                      APIGroups is the name of the APIGroup that contains the resources.  If multiple
                                      API groups are specified, any action requested against one of the enumerated
                                      resources in any API group will be allowed. "" represents the core API group and "*"
                                      represents all API groups.
                                    items:
                                      type: string
                                    type: array
                                  nonResourceURLs:
                                    description: >-
                                      NonResourceURLs is a set of partial urls that a user should have access to.  *s
                                      are allowed, but only as the full, final step in the path Since non-resource
                                      URLs are not namespaced, this field is only applicable for ClusterRoles referenced
                                      from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods"
                                      or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                                    items:
                                      type: string
                                    type: array
                                  resourceNames:
                                    description: >-
                                      ResourceNames is an optional white list of names that the rule applies to.  An
                                      empty set means that everything is allowed.
                                    items:
                                      type: string
                                    type: array
                                  resources:
                                    description: >-
                                      Resources is a list of resources this rule applies to. '*' represents all
                                      resources.
                                    items:
                                      type: string
                                    type: array
                                  verbs:
                                    description: >-
                                      Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this
                                      rule. '*' represents all verbs.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - verbs
                                type: object
                              type: array
                            serviceAccountName:
                              description: It is made, unless it is "default".
                              type: string
                          required:
                          - serviceAccountName
                          type: object
                        type: array
                      permissions:
                        description: Rights in the namespace.
                        items:
                          description: The rights of one ServiceAccount.
                          properties:
                            rules:
                              description: The rules of its role.
                              items:
                                description: >-
                                  PolicyRule holds information that describes a policy rule, but does not contain
                                  information about who the rule applies to or which namespace the rule applies to.
                                properties:
                                  apiGroups:
                                    description: >-
                                      APIGroups is the name of the APIGroup that contains the resources.  If multiple
                                      API groups are specified, any action requested against one of the enumerated
                                      resources in any API group will be allowed. "" represents the core API group and "*"
                                      represents all API groups.
                                    items:
                                      type: string
                                    type: array
                                  nonResourceURLs:
                                    description: >-
                                      NonResourceURLs is a set of partial urls that a user should have access to.  *s
                                      are allowed, but only as the full, final step in the path Since non-resource
                                      URLs are not namespaced, this field is only applicable for ClusterRoles referenced
                                      from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods"
                                      or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                                    items:
                                      type: string
                                    type: array
                                  resourceNames:
                                    description: >-
                                      ResourceNames is an optional white list of names that the rule applies to.  An
                                      empty set means that everything is allowed.
                                    items:
                                      type: string
                                    type: array
                                  resources:
                                    description: >-
                                      Resources is a list of resources this rule applies to. '*' represents all
                                      resources.
                                    items:
                                      type: string
                                    type: array
                                  verbs:
                                    description: >-
                                      Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this
                                      rule. '*' represents all verbs.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - verbs
                                type: object
                              type: array
                            serviceAccountName:
                              description: It is made, unless it is "default".
                              type: string
                          required:
                          - serviceAccountName
                          type: object
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  strategy:
                    description: It must be deployment.
                    type: string
                required:
                - strategy
                type: object
              replaces:
                description: The ClusterServiceVersion that it is an upgrade of.
                type: string
              version:
                description: Its semantic version.
                type: string
            required:
            - displayName
            - install
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
