{{- $name := include "procfab.name" . -}}
{{- $url := urlParse (.Values.externalURL | default "" | trimSuffix "/") -}}
{{- $host := regexReplaceAll ":[0-9]+$" $url.host "" -}}
{{- $path := $url.path | default "/" -}}
{{- range list "ingress" "httpRoute" }}
{{- if and (index $.Values . | default dict).enabled (not (regexMatch "^[a-z0-9.-]*[a-z][a-z0-9.-]*$" $host)) }}
{{- fail (printf "%s takes its host and path from externalURL; set that to a URL with a DNS name, such as https://agents.example.com" .) }}
{{- end }}
{{- end }}
{{- if (.Values.ingress).enabled }}
{{- /* A session's cookies can pass nginx's usual buffer, and a call may wait for 300 s. */}}
{{- $nginx := "nginx.ingress.kubernetes.io" }}
{{- $annotations := dict (print $nginx "/proxy-buffer-size") "16k" (print $nginx "/proxy-read-timeout") "330" }}
{{- if .Values.tls.secretName }}{{ $_ := set $annotations (print $nginx "/backend-protocol") "HTTPS" }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "procfab.labels" . | nindent 4 }}
  annotations: {{ include "procfab.overlay" (list $annotations .Values.ingress.annotations) }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls: [{hosts: [{{ quote $host }}], secretName: {{ quote . }}}]
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: {{ quote $path }}
            pathType: Prefix
            backend: {service: {name: {{ $name }}, port: {name: api}}}
{{- end }}
{{- if (.Values.httpRoute).enabled }}
{{- if not .Values.httpRoute.parentRefs }}
{{- fail "httpRoute.parentRefs must name a Gateway, such as [{name: public, namespace: gateways}]" }}
{{- end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "procfab.labels" . | nindent 4 }}
  {{- with .Values.httpRoute.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  parentRefs: {{ toJson .Values.httpRoute.parentRefs }}
  hostnames: [{{ quote $host }}]
  rules:
    - matches: [{path: {type: PathPrefix, value: {{ quote $path }}}}]
      backendRefs: [{name: {{ $name }}, port: {{ (include "procfab.ports" . | fromJson).service.api }}}]
      timeouts: {request: 0s} # streams and waits outlast a gateway's default
{{- end }}
