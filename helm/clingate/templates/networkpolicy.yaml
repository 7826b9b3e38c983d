{{- if and (eq .Values.mode "service") .Values.service.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "clingate.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "clingate.podLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: {{ .Values.port }}
        {{- with .Values.httpPort }}
        - port: {{ . }}
        {{- end }}
      from:
        - podSelector:
            matchLabels:
              clingate/test: {{ .Release.Name | quote }}
        {{- if .Values.proxy.upstream }}
        - podSelector:
            matchLabels:
              {{- include "clingate.proxyLabels" . | nindent 14 }}
        {{- end }}
        {{- toYaml .Values.service.networkPolicy.from | nindent 8 }}
    - ports:
        - port: {{ .Values.metricsPort }}
      from:
        {{- toYaml .Values.service.networkPolicy.metricsFrom | nindent 8 }}
{{- end }}
