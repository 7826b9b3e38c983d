{{- if and (eq .Values.mode "service") .Values.service.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "clingate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.service.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "clingate.podLabels" . | nindent 6 }}
{{- end }}
