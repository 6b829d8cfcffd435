# `trimtab test --update` rewrites `expect` with what the guest does.
name: a Greeting gets a ConfigMap
object:
  apiVersion: __NAME__.example.org/v1
  kind: Greeting
  metadata: {name: hello}
  spec: {who: reader}
expect:
  outcome: converged
  status: {observedGeneration: 1}
  children:
    - apiVersion: v1
      kind: ConfigMap
      metadata: {name: hello}
      data: {message: "Hello, reader!"}
