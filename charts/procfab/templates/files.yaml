{{- if (.Values.files).size -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "procfab.name" . }}-files
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "procfab.labels" . | nindent 4 }}
  annotations: {{- include "procfab.keep" . | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.files.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ toJson .Values.files.size }}}
{{- end }}
