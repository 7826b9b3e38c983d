{{- if and .Values.proxy.upstream .Values.monitoring.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "clingate.proxyMetadata" . | fromYaml | merge (dict "labels" (deepCopy .Values.monitoring.labels)) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include (eq .Values.mode "service" | ternary "clingate.proxyLabels" "clingate.podLabels") . | nindent 6 }}
  podMetricsEndpoints:
    - port: proxy-metrics
      interval: {{ .Values.monitoring.podMonitor.interval }}
{{- end }}
