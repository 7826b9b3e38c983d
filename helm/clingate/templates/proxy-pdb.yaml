{{- if and (eq .Values.mode "service") .Values.proxy.upstream .Values.service.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "clingate.proxyMetadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.service.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels:
      {{- include "clingate.proxyLabels" . | nindent 6 }}
{{- end }}
