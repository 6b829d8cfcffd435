{{- define "trimtab.selector" -}}
app.kubernetes.io/name: trimtab
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- /* Helm reads a number in a values file as a float, which would print as 1e+06. */}}
{{- define "trimtab.text" -}}
{{ if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end }}
{{- end }}

{{- /* What the pods of the host and of its hook have in common. */}}
{{- define "trimtab.pod" -}}
serviceAccountName: {{ .Release.Name }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with $value }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "trimtab.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (include "trimtab.text" (.Values.image.tag | default .Chart.AppVersion)) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- /* Binds the ClusterRole .role to the ServiceAccount of the same name, wherever the host serves. */}}
{{- define "trimtab.bindings" -}}
{{- range .root.Values.watchNamespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ $.role }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $.role }}}
subjects: [{kind: ServiceAccount, name: {{ $.role }}, namespace: {{ quote $.root.Release.Namespace }}}]
{{- end }}
{{- end }}

{{- /* Not empty if the host serves webhooks. Registering them takes rights over the whole cluster. */}}
{{- define "trimtab.webhooks" -}}
{{- $enabled := dig "enabled" "auto" (.Values.webhooks | default dict) | toString }}
{{- if or (eq $enabled "true") (and (eq $enabled "auto") (not .Values.watchNamespaces)) }}true{{ end }}
{{- end }}

{{- /* The arguments of the host. */}}
{{- define "trimtab.arguments" -}}
{{- $limit := dig "limits" "memory" "" .Values.resources | toString }}
{{- $mib := 0 }}
{{- if regexMatch "^[0-9]+[MG]i$" $limit }}
{{- $mib = mul (regexFind "[0-9]+" $limit | atoi) (ternary 1024 1 (hasSuffix "Gi" $limit)) }}
{{- end }}
{{- if lt $mib 1024 }}
{{- fail "set resources.limits.memory to a whole number of Mi or Gi, and at least 1Gi: the host shares it out" }}
{{- end }}
{{- $flags := dict
  "listen" ":8443"
  "tls-dir" "/etc/trimtab/tls"
  "cache-dir" "/var/cache/trimtab"
  "log-format" "json"
  "janitor" (printf "%s-janitor" .Release.Name)
  "memory-limit" $limit
}}
{{- if include "trimtab.webhooks" . }}
{{- $_ := set $flags "webhook-listen" ":9443" }}
{{- $_ := set $flags "webhook-service" (printf "%s-webhooks" .Release.Name) }}
{{- end }}
{{- $all := list "run" }}
{{- range $name, $value := mergeOverwrite $flags .Values.flags }}
{{- $all = append $all (printf "--%s=%s" $name (include "trimtab.text" $value)) }}
{{- end }}
{{- range $name, $values := dict "watch-namespace" .Values.watchNamespaces "allow-registry" .Values.allowRegistries "insecure-registry" .Values.insecureRegistries }}
{{- range $values }}
{{- $all = append $all (printf "--%s=%s" $name .) }}
{{- end }}
{{- end }}
{{- if .Values.registryCA }}
{{- $all = append $all "--registry-ca=/etc/trimtab/config/registry-ca.pem" }}
{{- end }}
{{- range $index, $_ := .Values.trustedKeys }}
{{- $all = append $all (printf "--trusted-key=/etc/trimtab/config/key-%d.pub" $index) }}
{{- end }}
{{- toYaml $all }}
{{- end }}
