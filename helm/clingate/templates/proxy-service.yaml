{{- if and (eq .Values.mode "service") .Values.proxy.upstream }}
apiVersion: v1
kind: Service
metadata:
  {{- include "clingate.proxyMetadata" . | nindent 2 }}
spec:
  selector:
    {{- include "clingate.proxyLabels" . | nindent 4 }}
  ports:
    - name: {{ .Values.service.tls.secret | empty | ternary "http" "https" }}
      port: {{ .Values.proxy.port }}
{{- end }}
