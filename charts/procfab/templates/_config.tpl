{{/* The operator's settings, as YAML. */}}
{{- define "procfab.config" -}}
{{- $ports := include "procfab.ports" . | fromJson -}}
{{- $hasIstio := include "procfab.runsOn" (list . "istio") -}}
name: {{ include "procfab.name" . | quote }}
namespace: {{ quote .Release.Namespace }}
namespaces: {{ toJson .Values.namespaces }}
kernelUrl: {{ include "procfab.scheme" . }}://{{ include "procfab.name" . }}.{{ .Release.Namespace }}.svc:{{ $ports.service.worker }}
{{- with .Values.externalURL }}
{{- if regexMatch "^https?://[^/]+/(ui|v1|auth|openapi[.]json)(/|$)" . }}
{{- fail "the path of externalURL cannot begin with /ui, /v1, /auth or /openapi.json, which the operator adds itself; leave it out, or choose another" }}
{{- end }}
externalUrl: {{ trimSuffix "/" . | quote }}
{{- end }}
{{- with (.Values.auth).oidc }}
{{- if or .issuer .clientID .secretName .audience }}
{{- if not (and .issuer .clientID) }}{{ fail "auth.oidc needs both issuer and clientID; to turn sign-in off, empty secretName and audience as well as those" }}{{ end }}
{{- if and .prefix (or (hasPrefix "system:" .prefix) (hasPrefix .prefix "system:")) }}
{{- fail "auth.oidc.prefix could give people Kubernetes' own names, which begin with system:; choose another, such as oidc:" }}
{{- end }}
oidc:
  {{- range $key, $value := . }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
ports: {{ toJson $ports.pod }}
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
  {{- if not .Values.store.existingClaim }}
  size: {{ toJson .Values.store.size }}
  {{- end }}
  {{- end }}
  maintenance: {{ .Values.store.maintenance | default false }}
{{- if or (.Values.files).size ((.Values.files).s3).bucket }}
files:
  {{- with .Values.files.size }}
  path: /var/lib/procfab-files
  size: {{ toJson . }}
  {{- end }}
  {{- if (.Values.files.s3).bucket }}
  s3:
    {{- range $key, $value := omit .Values.files.s3 "secretName" }}
    {{- if $value }}
    {{ $key }}: {{ toJson $value }}
    {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
worker:
  image: {{ include "procfab.image" (list . .Values.worker.image) | quote }}
  imagePullPolicy: {{ .Values.worker.image.pullPolicy }}
  resources:
    {{- range $side, $quantities := .Values.worker.resources }}
    {{ $side }}: { {{- range $name, $quantity := $quantities }}{{ quote $name }}: {{ toJson $quantity | trimAll "\"" | quote }}, {{ end -}} }
    {{- end }}
  heartbeatTimeout: {{ .Values.worker.heartbeatTimeout }}
  setsUser: {{ not (include "procfab.runsOn" (list . "openshift")) }}
  accountAnnotations: {{ toJson ((.Values.worker.serviceAccount).annotations | default dict) }}
  {{- range $field := list "imagePullSecrets" "labels" "annotations" "nodeSelector" "tolerations" "affinity" "priorityClassName" "runtimeClassName" }}
  {{- with index $.Values.worker $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
defaults: {{ toJson .Values.defaults }}
limits: {{ toJson .Values.limits }}
retention: {{ toJson .Values.retention }}
recording: {{ .Values.recording | default "Full" }}
ceiling:
  kubernetes: {{ toJson (.Values.ceiling.kubernetes | default list) }}
  egress: {{ toJson (.Values.ceiling.egress | default list) }}
  {{- range $field := list "hosts" "hostRanges" }}
  {{- with index $.Values.ceiling $field }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  namespaces: {{ toJson (.Values.ceiling.namespaces | default dict) }}
network:
  enabled: {{ .Values.network.enabled }}
  kernel:
    - ports: [{port: {{ $ports.pod.worker }}}{{ if $hasIstio }}, {port: 15008}{{ end }}] # ambient mode's tunnel
      to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}}
          podSelector: {matchLabels: {{ include "procfab.selector" . | fromYaml | toJson }}}
    {{- if $hasIstio }}
    - ports: [{port: 15012}] # a sidecar passes nothing until it has its certificate and its routes
      to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: istio-system}}
          podSelector: {matchLabels: {app: istiod}}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: aks-istio-system}}
          podSelector: {matchLabels: {app: istiod}}
    {{- end }}
  {{- if include "procfab.hasEgressProxy" . }}
  {{- $port := include "procfab.egressProxy.port" . }}
  egressProxyAddress: {{ include "procfab.egressProxy.name" . }}.{{ .Release.Namespace }}.svc:{{ $port }}
  egressProxy:
    - ports: [{port: {{ $port }}}{{ if $hasIstio }}, {port: 15008}{{ end }}]
      to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}}
          podSelector: {matchLabels: {{ include "procfab.egressProxy.selector" . }}}
  {{- end }}
  dns: {{ toJson (.Values.network.dns | default list) }}
  apiServer: {{ toJson (.Values.network.apiServer | default list) }}
{{- end -}}
