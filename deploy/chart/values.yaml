image:
  # Where you pushed the result of `make image`.
  repository: trimtab
  # The chart's appVersion, if empty. It may end in @sha256:….
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

replicas: 2

# If not empty, the host serves only these namespaces, and has no rights in any other.
watchNamespaces: []

# Registries, or paths in them, that modules may be pulled from.
allowRegistries: []
# Registries that speak plain HTTP.
insecureRegistries: []
# PEM certificates to trust for registries. A change restarts the pods.
registryCA: ""
# The text of cosign.pub files. With any, every module must be signed by one. A change restarts the pods.
trustedKeys: []

# The host shares the memory limit out between tenants, and stays under it. It is in Mi or Gi, and 1Gi or more.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 4Gi}

# Flags of `trimtab run` without their dashes, such as {max-children: 5000}. They override the chart's own.
flags: {}
# Variables, such as {RUST_LOG: debug}.
env: {}

# Both change without a restart.
tls:
  # A Secret with tls.crt and tls.key; RELEASE-tls, if empty. While there is none, the host signs its own.
  secretName: ""
  minVersion: VersionTLS12
  cipherSuites: []

# Guests' admission and conversion webhooks.
webhooks:
  # true, false or auto, which is true unless there are watchNamespaces: it takes rights over the whole cluster.
  enabled: auto
  # Where the API server connects from, as in a NetworkPolicy. If empty, anyone may connect.
  from: []

networkPolicy:
  enabled: true
  # Who may connect to read metrics.
  from:
    - namespaceSelector:
        matchLabels: {metrics: enabled}
  # TCP ports of the API server, registries, any trace collector and what guests call, such as operator
  # catalogs. DNS is always allowed.
  egressPorts: [443, 6443, 8443, 50051]

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For all three.
  labels: {}
  # The ServiceMonitor's, if tls.secretName exists. Otherwise it cannot verify the host.
  tlsConfig: {}

# Turn this off for a second release in one cluster. The CRDs stay when the release is uninstalled.
installCRDs: true

podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
