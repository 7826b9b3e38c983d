{{- if .Values.proxy.upstream }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "clingate.proxyMetadata" . | nindent 2 }}
data:
  routes.toml: {{ toJson .Values.proxy.routes }}
  {{- with .Values.proxy.redact }}
  redaction.py: {{ toJson . }}
  {{- end }}
{{- end }}
