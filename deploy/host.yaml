# Generated from chart/templates/host.yaml by `make generate`.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: trimtab
  namespace: "trimtab-system"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: trimtab
      app.kubernetes.io/instance: trimtab
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: https}]
      from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/instance: trimtab
              app.kubernetes.io/name: trimtab
        - namespaceSelector:
            matchLabels:
              metrics: enabled
    - ports: [{port: webhooks}]
  egress:
    # Replicas get modules from each other.
    - ports: [{port: https}]
      to:
        - podSelector:
            matchLabels:
              app.kubernetes.io/instance: trimtab
              app.kubernetes.io/name: trimtab
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53}
        # OpenShift's DNS.
        - {port: 5353, protocol: UDP}
        - {port: 5353}
        - {port: 443}
        - {port: 6443}
        - {port: 8443}
        - {port: 50051}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trimtab
  namespace: "trimtab-system"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: trimtab
      app.kubernetes.io/instance: trimtab
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trimtab
  namespace: "trimtab-system"
data:
  options.yaml: "{\"cipherSuites\":[],\"minVersion\":\"VersionTLS12\"}"
---
apiVersion: v1
kind: Service
metadata:
  name: trimtab
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/instance: trimtab
spec:
  selector:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/instance: trimtab
  ports:
    - {name: https, port: 8443, targetPort: https}
---
# It has no labels, so that nothing scrapes it.
apiVersion: v1
kind: Service
metadata:
  name: trimtab-webhooks
  namespace: "trimtab-system"
spec:
  selector:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/instance: trimtab
  ports:
    - {name: webhooks, port: 9443, targetPort: webhooks}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trimtab
  namespace: "trimtab-system"
  labels:
    app.kubernetes.io/name: trimtab
    app.kubernetes.io/instance: trimtab
spec:
  replicas: 2
  # A new pod compiles every module before it is ready.
  progressDeadlineSeconds: 3600
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: trimtab
      app.kubernetes.io/instance: trimtab
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trimtab
        app.kubernetes.io/instance: trimtab
      annotations:
        trimtab.dev/trust: "aa5598c670c7f9c9"
    spec:
      serviceAccountName: trimtab
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      # --shutdown-grace, and a moment to give up the Leases.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: trimtab
              app.kubernetes.io/instance: trimtab
      containers:
        - name: host
          image: "trimtab:0.1.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - run
            - --cache-dir=/var/cache/trimtab
            - --janitor=trimtab-janitor
            - --listen=:8443
            - --log-format=json
            - --memory-limit=4Gi
            - --tls-dir=/etc/trimtab/tls
            - --webhook-listen=:9443
            - --webhook-service=trimtab-webhooks
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: https, containerPort: 8443}
            - {name: webhooks, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 4Gi
            requests:
              cpu: 100m
              memory: 256Mi
          volumeMounts:
            - {name: cache, mountPath: /var/cache/trimtab}
            - {name: config, mountPath: /etc/trimtab/config, readOnly: true}
            - {name: tls, mountPath: /etc/trimtab/tls, readOnly: true}
      volumes:
        - name: cache
          emptyDir: {}
        - name: config
          configMap: {name: trimtab}
        - name: tls
          projected:
            sources:
              - secret: {name: "trimtab-tls", optional: true}
              - configMap: {name: trimtab, items: [{key: options.yaml, path: options.yaml}]}
