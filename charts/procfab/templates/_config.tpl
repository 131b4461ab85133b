{{/* The operator's settings, as YAML. */}}
{{- define "procfab.config" -}}
name: {{ include "procfab.name" . | quote }}
namespace: {{ quote .Release.Namespace }}
namespaces: {{ toJson .Values.namespaces }}
kernelUrl: {{ include "procfab.scheme" . }}://{{ include "procfab.name" . }}.{{ .Release.Namespace }}.svc:8081
{{- if .Values.tls.secretName }}
tlsFolder: /etc/procfab-tls
{{- end }}
{{- if .Values.tracing.endpoint }}
tracing: {{ pick .Values.tracing "endpoint" "sampleRatio" | toJson }}
{{- end }}
logLevel: {{ .Values.logLevel }}
{{- if (.Values.store.postgres).secret }}
drainSeconds: {{ .Values.drainSeconds | default 120 | int }}
{{- end }}
store:
  {{- if (.Values.store.postgres).secret }}
  postgresUrlFile: /etc/procfab-postgres/{{ .Values.store.postgres.key | default "url" }}
  {{- with .Values.store.postgres.connections }}
  connections: {{ int . }}
  {{- end }}
  {{- else }}
  path: /var/lib/procfab/store.db
  {{- end }}
  maintenance: {{ .Values.store.maintenance | default false }}
worker:
  image: {{ include "procfab.image" (list . .Values.worker.image) | quote }}
  imagePullPolicy: {{ .Values.worker.image.pullPolicy }}
  resources:
    {{- range $side, $quantities := .Values.worker.resources }}
    {{ $side }}: { {{- range $name, $quantity := $quantities }}{{ quote $name }}: {{ toJson $quantity | trimAll "\"" | quote }}, {{ end -}} }
    {{- end }}
  heartbeatTimeout: {{ .Values.worker.heartbeatTimeout }}
defaults: {{ toJson .Values.defaults }}
limits: {{ toJson .Values.limits }}
retention: {{ toJson .Values.retention }}
ceiling:
  kubernetes: {{ toJson (.Values.ceiling.kubernetes | default list) }}
  egress: {{ toJson (.Values.ceiling.egress | default list) }}
  namespaces: {{ toJson (.Values.ceiling.namespaces | default dict) }}
network:
  enabled: {{ .Values.network.enabled }}
  kernel:
    - ports: [{port: 8081}]
      to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}}
          podSelector: {matchLabels: {{ include "procfab.selector" . | fromYaml | toJson }}}
  dns: {{ toJson (.Values.network.dns | default list) }}
  apiServer: {{ toJson (.Values.network.apiServer | default list) }}
{{- end -}}
