{{- $name := include "procfab.name" . -}}
{{- if (.Values.store.postgres).secret }}
{{- /* A rule with resourceNames cannot grant `create`. */}}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $rules := list (merge (dict "verbs" (list "create")) $leases) (merge (dict "verbs" (list "get" "update") "resourceNames" (list $name)) $leases) }}
{{- include "procfab.grant" (dict "root" $ "name" "lease" "namespace" .Release.Namespace "rules" $rules) }}
{{- end }}
{{- /* With one replica, a budget would either protect nothing or block every drain of its node. */}}
{{- if gt (int (include "procfab.replicas" .)) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "procfab.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "procfab.selector" . | nindent 6 }}
{{- end }}
