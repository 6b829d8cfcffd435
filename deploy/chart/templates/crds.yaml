{{- /* Not in crds/, which Helm never upgrades. */}}
{{- if .Values.installCRDs }}
{{- range .Files.Get "files/crds.yaml" | trimPrefix "---\n" | splitList "\n---\n" }}
---
{{ toYaml (merge (dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep"))) (fromYaml .)) }}
{{- end }}
{{- end }}
