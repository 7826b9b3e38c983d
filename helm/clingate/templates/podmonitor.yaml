{{- if .Values.monitoring.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "clingate.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "clingate.podLabels" . | nindent 6 }}
  podMetricsEndpoints:
    {{- range list "gate-metrics" .Values.monitoring.podMonitor.agentPort | compact }}
    - port: {{ . }}
      interval: {{ $.Values.monitoring.podMonitor.interval }}
    {{- end }}
{{- end }}
