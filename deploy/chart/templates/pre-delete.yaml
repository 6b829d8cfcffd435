{{- /* Helm shows nothing of a failed hook but its name. */}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name | trunc 32 | trimSuffix "-" }}-delete-all-reconcilers-first
  namespace: {{ quote .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      {{- include "trimtab.pod" . | nindent 6 }}
      containers:
        - name: check
          {{- include "trimtab.container" . | nindent 10 }}
          args:
            - pre-delete
            {{- range .Values.watchNamespaces }}
            - {{ printf "--watch-namespace=%s" . | quote }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 256Mi}
