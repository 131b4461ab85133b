{{/* Not empty if the ceiling names hosts, for any namespace, and NetworkPolicies can hold workers to them. */}}
{{- define "procfab.hasEgressProxy" -}}
{{- $hosts := .Values.ceiling.hosts -}}
{{- range .Values.ceiling.namespaces }}{{ $hosts = or $hosts (.).hosts }}{{ end -}}
{{- if and $hosts .Values.network.enabled }}yes{{ end -}}
{{- end -}}

{{- define "procfab.egressProxy.name" -}}
{{ include "procfab.name" . }}-egress-proxy
{{- end -}}

{{- define "procfab.egressProxy.port" -}}3128{{- end -}}

{{/* Its name differs from the operator's, or the operator's Service would select its pods. */}}
{{- define "procfab.egressProxy.selector" -}}
{{ set (include "procfab.selector" . | fromYaml) "app.kubernetes.io/name" "procfab-egress-proxy" | toJson }}
{{- end -}}

{{- define "procfab.egressProxy.labels" -}}
{{ merge (include "procfab.egressProxy.selector" . | fromJson) (include "procfab.labels" . | fromYaml) | toJson }}
{{- end -}}
