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
              apiservicedefinitions:
                description: The aggregated APIs that it needs. To own one is not supported.
                properties:
                  owned:
                    description: Those that it provides.
                    items:
                      description: One version of a kind. Fields that are not listed are kept.
                      properties:
                        group:
                          description: Its group, if it has no CRD.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: The name of its CRD, if it has one.
                          type: string
                        version:
                          description: Its version.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  required:
                    description: Those that others must.
                    items:
                      description: One version of a kind. Fields that are not listed are kept.
                      properties:
                        group:
                          description: Its group, if it has no CRD.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: The name of its CRD, if it has one.
                          type: string
                        version:
                          description: Its version.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              customresourcedefinitions:
                description: The CRDs that it brings, and those that it needs from others.
                properties:
                  owned:
                    description: Those that it provides.
                    items:
                      description: One version of a kind. Fields that are not listed are kept.
                      properties:
                        group:
                          description: Its group, if it has no CRD.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: The name of its CRD, if it has one.
                          type: string
                        version:
                          description: Its version.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  required:
                    description: Those that others must.
                    items:
                      description: One version of a kind. Fields that are not listed are kept.
                      properties:
                        group:
                          description: Its group, if it has no CRD.
                          type: string
                        kind:
                          description: Its kind.
                          type: string
                        name:
                          description: The name of its CRD, if it has one.
                          type: string
                        version:
                          description: Its version.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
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
                      deployments:
                        description: What runs.
                        items:
                          description: One Deployment.
                          properties:
                            label:
                              additionalProperties:
                                type: string
                              description: Its labels.
                              type: object
                            name:
                              description: Its name.
                              type: string
                            spec:
                              description: Its spec.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - name
                          - spec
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
              installModes:
                description: Which sets of namespaces it can watch.
                items:
                  description: Whether an operator can watch one kind of set of namespaces.
                  properties:
                    supported:
                      description: Whether it can.
                      type: boolean
                    type:
                      description: OwnNamespace, SingleNamespace, MultiNamespace or AllNamespaces.
                      type: string
                  required:
                  - type
                  type: object
                type: array
              minKubeVersion:
                description: The oldest Kubernetes that it runs on.
                type: string
              nativeAPIs:
                description: The built-in APIs that it needs.
                items:
                  description: One version of a kind. Fields that are not listed are kept.
                  properties:
                    group:
                      description: Its group, if it has no CRD.
                      type: string
                    kind:
                      description: Its kind.
                      type: string
                    name:
                      description: The name of its CRD, if it has one.
                      type: string
                    version:
                      description: Its version.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              replaces:
                description: The ClusterServiceVersion that it is an upgrade of.
                type: string
              version:
                description: Its semantic version.
                type: string
              webhookdefinitions:
                description: Its admission and conversion webhooks.
                items:
                  description: >-
                    One webhook. Its other fields, such as rules and failurePolicy, are Kubernetes'
                    own.
                  properties:
                    containerPort:
                      description: The port of its Service. The default is 443.
                      format: int32
                      type: integer
                    conversionCRDs:
                      description: The CRDs that it converts.
                      items:
                        type: string
                      type: array
                    deploymentName:
                      description: The Deployment that serves it.
                      type: string
                    generateName:
                      description: Its name.
                      type: string
                    targetPort:
                      description: The port of its pods. The default is the same.
                      x-kubernetes-int-or-string: true
                    type:
                      description: ValidatingAdmissionWebhook, MutatingAdmissionWebhook or ConversionWebhook.
                      type: string
                    webhookPath:
                      description: The path that is called.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            required:
            - displayName
            - install
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: How far its installation has got.
            properties:
              certsLastUpdated:
                description: When its webhooks' certificates were issued.
                format: date-time
                type: string
              certsRotateAt:
                description: When they are to be renewed.
                format: date-time
                type: string
              conditions:
                description: Where it has stood, oldest first.
                items:
                  description: A phase, and why.
                  properties:
                    lastTransitionTime:
                      description: When the phase last changed.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: When any of these last changed.
                      format: date-time
                      type: string
                    message:
                      description: For people to read.
                      type: string
                    phase:
                      description: Pending, InstallReady, Installing, Succeeded, Failed, Replacing or Deleting.
                      type: string
                    reason:
                      description: One CamelCase word.
                      type: string
                  type: object
                type: array
              lastTransitionTime:
                description: When the phase last changed.
                format: date-time
                type: string
              lastUpdateTime:
                description: When any of these last changed.
                format: date-time
                type: string
              message:
                description: For people to read.
                type: string
              phase:
                description: Pending, InstallReady, Installing, Succeeded, Failed, Replacing or Deleting.
                type: string
              reason:
                description: One CamelCase word.
                type: string
              requirementStatus:
                description: What it needs before it is installed.
                items:
                  description: One thing that an operator needs.
                  properties:
                    group:
                      description: Its API group.
                      type: string
                    kind:
                      description: Its kind.
                      type: string
                    message:
                      description: What is lacking.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    status:
                      description: Present, NotPresent or PresentNotSatisfied.
                      type: string
                    version:
                      description: Its API version.
                      type: string
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
