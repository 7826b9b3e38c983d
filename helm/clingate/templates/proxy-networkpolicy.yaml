{{- if and (eq .Values.mode "service") .Values.proxy.upstream .Values.service.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "clingate.proxyMetadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "clingate.proxyLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.proxy.port }}}]
      from: {{ toJson .Values.service.networkPolicy.from }}
    - ports: [{port: {{ .Values.proxy.metricsPort }}}]
      from: {{ toJson .Values.service.networkPolicy.metricsFrom }}
{{- end }}
