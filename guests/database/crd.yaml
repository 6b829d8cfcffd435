apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: databases.example.trimtab.dev
spec:
  group: example.trimtab.dev
  scope: Namespaced
  names: {kind: Database, plural: databases}
  versions:
    - name: v1
      served: true
      storage: false
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            metadata: &metadata
              type: object
              properties:
                name: {type: string, maxLength: 40, pattern: "^[a-z][a-z0-9-]*$"}
            spec:
              type: object
              default: {}
              properties:
                size: &size {type: string, pattern: "^[1-9][0-9]{0,8}(Mi|Gi|Ti)$", description: It can grow and cannot shrink.}
                image: &image {type: string, default: "docker.io/library/postgres:17"}
                backupSchedule: &schedule {type: string, description: By default some minute after 02:00.}
                deletionProtection: {type: boolean}
            status: &status
              type: object
              properties:
                observedGeneration: {type: integer}
                inventory: {type: string}
                conditions:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - name: v2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: *columns
      schema:
        openAPIV3Schema:
          type: object
          properties:
            metadata: *metadata
            spec:
              type: object
              default: {}
              properties:
                storage: *size
                image: *image
                backupSchedule: *schedule
                deletionProtection: {type: boolean}
            status: *status
