# Written by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    trimtab.dev/user-roles: view
  name: installplans.operators.coreos.com
spec:
  group: operators.coreos.com
  names:
    categories:
    - olm
    kind: InstallPlan
    plural: installplans
    shortNames:
    - ip
    singular: installplan
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterServiceVersionNames[0]
      name: CSV
      type: string
    - jsonPath: .spec.approval
      name: Approval
      type: string
    - jsonPath: .spec.approved
      name: Approved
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
        description: An InstallPlan lists the objects to make for a set of operators.
        properties:
          spec:
            description: Which operators the plan is for, and whether it may go ahead.
            properties:
              approval:
                description: Automatic or Manual.
                type: string
              approved:
                description: Set this to let a plan in RequiresApproval go ahead.
                type: boolean
              clusterServiceVersionNames:
                description: The operators that were asked for, as against their dependencies.
                items:
                  type: string
                type: array
              generation:
                description: Orders the plans of one namespace.
                format: int64
                type: integer
              source:
                description: It has no effect.
                type: string
              sourceNamespace:
                description: It has no effect.
                type: string
            required:
            - clusterServiceVersionNames
            - approval
            - approved
            type: object
          status:
            description: What there is to do, and how far that has got.
            properties:
              attenuatedServiceAccountRef:
                description: The ServiceAccount that the steps run as.
                properties:
                  apiVersion:
                    type: string
                  fieldPath:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  resourceVersion:
                    type: string
                  uid:
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              bundleLookups:
                description: The bundle images that steps are made from.
                items:
                  description: A bundle image.
                  properties:
                    catalogSourceRef:
                      description: Its catalog, in whose namespace it is unpacked.
                      properties:
                        apiVersion:
                          type: string
                        fieldPath:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        resourceVersion:
                          type: string
                        uid:
                          type: string
                      type: object
                      x-kubernetes-map-type: atomic
                    conditions:
                      description: They go once it has steps.
                      items:
                        description: A condition of an InstallPlan or of one of its lookups.
                        properties:
                          lastTransitionTime:
                            description: When the status last changed.
                            format: date-time
                            type: string
                          lastUpdateTime:
                            description: When any field last changed.
                            format: date-time
                            type: string
                          message:
                            description: For people to read.
                            type: string
                          reason:
                            description: One CamelCase word.
                            type: string
                          status:
                            description: True, False or Unknown.
                            type: string
                          type:
                            description: What it is about.
                            type: string
                        type: object
                      type: array
                    identifier:
                      description: The name of its ClusterServiceVersion.
                      type: string
                    path:
                      description: The image.
                      type: string
                    properties:
                      description: Its properties in the catalog, as JSON.
                      type: string
                    replaces:
                      description: The ClusterServiceVersion that it replaces, or nothing.
                      type: string
                  required:
                  - path
                  - identifier
                  - replaces
                  - catalogSourceRef
                  type: object
                type: array
              catalogSources:
                description: The names of the catalogs that it draws on.
                items:
                  type: string
                type: array
              conditions:
                description: Installed, and Retrying while a step fails.
                items:
                  description: A condition of an InstallPlan or of one of its lookups.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: When any field last changed.
                      format: date-time
                      type: string
                    message:
                      description: For people to read.
                      type: string
                    reason:
                      description: One CamelCase word.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: What it is about.
                      type: string
                  type: object
                type: array
              message:
                description: What it is waiting for, or why it failed.
                type: string
              phase:
                description: Planning, RequiresApproval, Installing, Complete or Failed.
                type: string
              plan:
                description: The steps, in order.
                items:
                  description: One object to make.
                  properties:
                    optional:
                      description: Whether it is left out if the cluster does not serve its kind, or forbids it.
                      type: boolean
                    resolving:
                      description: The ClusterServiceVersion that it is for.
                      type: string
                    resource:
                      description: The object.
                      properties:
                        group:
                          description: Its API group.
                          type: string
                        kind:
                          description: >-
                            Its kind. BundleSecret is a Secret of the bundle, and Secret a pull secret to
                            copy.
                          type: string
                        manifest:
                          description: The object as JSON, or a reference to the ConfigMap that holds its bundle.
                          type: string
                        name:
                          description: Its name.
                          type: string
                        sourceName:
                          description: Its catalog.
                          type: string
                        sourceNamespace:
                          description: The namespace of its catalog.
                          type: string
                        version:
                          description: Its API version.
                          type: string
                      required:
                      - sourceName
                      - sourceNamespace
                      - group
                      - version
                      - kind
                      - name
                      type: object
                    status:
                      description: |-
                        Unknown or NotPresent until it is done, and then Created or Present. A new CRD is
                        WaitingForApi in between. An optional step that was left out is NotCreated.
                      type: string
                  required:
                  - resolving
                  - resource
                  - status
                  type: object
                type: array
              startTime:
                description: When it began to install.
                format: date-time
                type: string
            required:
            - phase
            - catalogSources
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
