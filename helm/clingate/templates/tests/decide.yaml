{{- if eq .Values.mode "service" }}
{{- $tls := .Values.service.tls }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "clingate.fullname" . }}-test
  namespace: {{ .Release.Namespace }}
  labels:
    clingate/test: {{ .Release.Name | quote }}
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  imagePullSecrets: {{ toJson .Values.service.imagePullSecrets }}
  containers:
    - name: decide
      image: {{ include "clingate.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      args: [decide, A 30-year-old man has an itchy rash.]
      env:
        {{- include "clingate.clientEnv" . | nindent 8 }}
        {{- include "clingate.credentialsEnv" . | nindent 8 }}
      resources:
        requests: {cpu: 100m}
        limits: {memory: 256Mi}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      {{- if $tls.secret }}
      volumeMounts:
        {{- include "clingate.linkMounts" . | nindent 8 }}
  volumes:
    - name: clingate-tls
      secret: {secretName: {{ quote $tls.secret }}}
      {{- end }}
{{- end }}
