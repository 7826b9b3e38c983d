{{- if eq .Values.mode "service" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "clingate.metadata" . | nindent 2 }}
spec:
  # Headless, so the client balances each call. A cluster IP would pin it to one replica.
  clusterIP: None
  selector:
    {{- include "clingate.podLabels" . | nindent 4 }}
  ports:
    - name: grpc
      port: {{ .Values.port }}
      targetPort: grpc
    {{- with .Values.httpPort }}
    - name: {{ $.Values.service.tls.secret | empty | ternary "http" "https" }}
      port: {{ . }}
      targetPort: systemone
    {{- end }}
{{- end }}
