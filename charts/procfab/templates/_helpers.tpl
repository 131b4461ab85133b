{{- define "procfab.name" -}}
{{- ternary .Release.Name (printf "%s-procfab" .Release.Name) (contains "procfab" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "procfab.selector" -}}
app.kubernetes.io/name: procfab
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "procfab.labels" -}}
{{ include "procfab.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "procfab.scheme" -}}
{{ ternary "http" "https" (empty .Values.tls.secretName) }}
{{- end -}}

{{/* Values kept from an earlier release by --reuse-values may have none. */}}
{{- define "procfab.replicas" -}}
{{ ternary .Values.replicas 1 (hasKey .Values "replicas") | int }}
{{- end -}}

{{/* Not empty if the Deployment that is in the cluster now has its store on a volume. */}}
{{- define "procfab.runsOnSqlite" -}}
{{- $live := lookup "apps/v1" "Deployment" .Release.Namespace (include "procfab.name" .) -}}
{{- range dig "spec" "template" "spec" "volumes" list $live -}}
{{- if and (eq .name "store") .persistentVolumeClaim }}yes{{ end -}}
{{- end -}}
{{- end -}}

{{/* Takes (list $ image). */}}
{{- define "procfab.image" -}}
{{- $image := index . 1 -}}
{{ $image.repository }}:{{ $image.tag | default (first .).Chart.AppVersion }}
{{- end -}}

{{/* Gives `rules` to the operator in `namespace`, or everywhere if that is empty. Takes a dict with `root` and `name` too. */}}
{{- define "procfab.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- $name := printf "%s-%s" (include "procfab.name" .root) .name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "procfab.labels" .root | nindent 4 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "procfab.labels" .root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "procfab.name" .root }}, namespace: {{ quote .root.Release.Namespace }}}
{{- end -}}

{{/* Puts the admission policy `name` in force in the namespaces that the operator serves. Takes a dict with `root` too. */}}
{{- define "procfab.enforce" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels: {{- include "procfab.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
  {{- with .root.Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
  {{- end }}
{{- end -}}
