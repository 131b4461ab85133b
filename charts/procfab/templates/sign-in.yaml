{{- if and ((.Values.auth).oidc).issuer .Values.externalURL }}
{{- $name := printf "%s-sessions" (include "procfab.name" .) }}
# The operator writes the key that seals sessions here. One made by the chart would change with each rendering.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "procfab.labels" . | nindent 4 }}
type: Opaque
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list $name) "verbs" (list "patch") }}
{{- include "procfab.grant" (dict "root" $ "name" "sessions" "namespace" .Release.Namespace "rules" (list $rule)) }}
{{- end }}
