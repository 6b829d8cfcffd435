{{- $name := .Release.Name }}
{{- $namespace := quote .Release.Namespace }}
{{- $webhooks := include "trimtab.webhooks" . }}
{{- $selector := include "trimtab.selector" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
data:
  options.yaml: {{ pick .Values.tls "minVersion" "cipherSuites" | toJson | quote }}
  {{- with .Values.registryCA }}
  registry-ca.pem: {{ quote . }}
  {{- end }}
  {{- range $index, $key := .Values.trustedKeys }}
  key-{{ $index }}.pub: {{ quote $key }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- $selector | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # A new pod compiles every module before it is ready.
  progressDeadlineSeconds: 3600
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
      annotations:
        trimtab.dev/trust: {{ list .Values.registryCA .Values.trustedKeys | toJson | sha256sum | trunc 16 | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "trimtab.pod" . | nindent 6 }}
      # --shutdown-grace, and a moment to give up the Leases.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      containers:
        - name: host
          {{- include "trimtab.container" . | nindent 10 }}
          args: {{- include "trimtab.arguments" . | nindent 12 }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- range $variable, $value := .Values.env }}
            - name: {{ quote $variable }}
              value: {{ include "trimtab.text" $value | quote }}
            {{- end }}
          ports:
            - {name: https, containerPort: 8443}
            {{- if $webhooks }}
            - {name: webhooks, containerPort: 9443}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/trimtab}
            - {name: config, mountPath: /etc/trimtab/config, readOnly: true}
            - {name: tls, mountPath: /etc/trimtab/tls, readOnly: true}
      volumes:
        - name: cache
          emptyDir: {}
        - name: config
          configMap: {name: {{ $name }}}
        - name: tls
          projected:
            sources:
              - secret: {name: {{ .Values.tls.secretName | default (printf "%s-tls" $name) | quote }}, optional: true}
              - configMap: {name: {{ $name }}, items: [{key: options.yaml, path: options.yaml}]}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- $selector | nindent 4 }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: https, port: 8443, targetPort: https}
{{- if $webhooks }}
---
# It has no labels, so that nothing scrapes it.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-webhooks
  namespace: {{ $namespace }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - {name: webhooks, port: 9443, targetPort: webhooks}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
spec:
  podSelector:
    matchLabels: {{- $selector | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- $replicas := list (dict "podSelector" (dict "matchLabels" (fromYaml $selector))) }}
  ingress:
    - ports: [{port: https}]
      from: {{- concat $replicas (.Values.networkPolicy.from | default list) | toYaml | nindent 8 }}
    {{- if $webhooks }}
    - ports: [{port: webhooks}]
      {{- with (.Values.webhooks).from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  egress:
    # Replicas get modules from each other.
    - ports: [{port: https}]
      to: {{- toYaml $replicas | nindent 8 }}
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53}
        # OpenShift's DNS.
        - {port: 5353, protocol: UDP}
        - {port: 5353}
        {{- range .Values.networkPolicy.egressPorts }}
        - {port: {{ . }}}
        {{- end }}
{{- end }}
