{{- if and (eq .Values.mode "service") (not .Values.service.tokenSecret) (not .Values.service.tls.mutual) }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace (include "clingate.fullname" .) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "clingate.metadata" . | nindent 2 }}
data:
  token: {{ dig "data" "token" (randAlphaNum 40 | b64enc) $existing }}
{{- end }}
