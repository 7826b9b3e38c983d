{{- if and (eq .Values.mode "service") .Values.proxy.upstream }}
{{- /* Apart from the gate's pods, so that calls go through while those are down. */}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "clingate.proxyMetadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.proxy.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "clingate.proxyLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "clingate.proxyLabels" . | nindent 8 }}
        {{- include "clingate.labels" . | nindent 8 }}
      annotations:
        {{- toYaml .Values.service.podAnnotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.proxy.grace 20 }}
      {{- with .Values.securityContext.runAsGroup }}
      securityContext: {fsGroup: {{ . }}, fsGroupChangePolicy: OnRootMismatch}
      {{- end }}
      containers:
        - {{ include "clingate.proxyContainer" . | indent 10 | trim }}
          lifecycle:
            preStop:  # the Service sends new calls for a moment after a pod is told to stop
              exec: {command: [sleep, "10"]}
      volumes:
        {{- include "clingate.callerVolumes" . | indent 8 }}
        {{- with .Values.service.tls.secret }}
        - {name: clingate-tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
      {{- pick .Values.service "imagePullSecrets" "nodeSelector" "tolerations" | toYaml | nindent 6 }}
{{- end }}
