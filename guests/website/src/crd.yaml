apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: websites.example.trimtab.dev
spec:
  group: example.trimtab.dev
  scope: Namespaced
  names: {kind: Website, singular: website, plural: websites}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Replicas, type: integer, jsonPath: .spec.replicas}
        - {name: Generation, type: integer, jsonPath: .metadata.generation}
        - {name: Applied, type: integer, jsonPath: .status.observedGeneration}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A page of HTML, served by a ConfigMap, a Deployment and a Service of the same name.
          type: object
          required: [spec]
          x-kubernetes-validations:
            - rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
              message: "the name must suit a Service: at most 63 lower-case letters, digits and dashes, starting with a letter"
          properties:
            spec:
              description: What to serve.
              type: object
              required: [html]
              properties:
                html:
                  description: The page. It must fit in a ConfigMap, which holds 1 MiB.
                  type: string
                replicas:
                  description: How many pods serve it.
                  type: integer
                  format: int32
                  minimum: 0
                  default: 1
                image:
                  description: A web server that serves /usr/share/nginx/html on port 8080.
                  type: string
                  minLength: 1
                  default: nginxinc/nginx-unprivileged:stable-alpine
            status:
              description: What has been applied.
              type: object
              properties:
                observedGeneration:
                  description: The generation that the children reflect. Their pods may not be ready yet.
                  type: integer
                  format: int64
