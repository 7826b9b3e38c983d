{{- if eq .Values.mode "service" }}
{{- if and .Values.service.tls.mutual (not .Values.service.tls.secret) }}
{{- fail "service.tls.mutual needs service.tls.secret." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "clingate.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.service.autoscaling.enabled }}
  replicas: {{ .Values.service.replicas }}
  {{- end }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "clingate.podLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "clingate.podLabels" . | nindent 8 }}
        {{- include "clingate.labels" . | nindent 8 }}
      annotations:
        {{- toYaml .Values.service.podAnnotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The drain, then 20 s for the calls in hand, then the flush of telemetry.
      terminationGracePeriodSeconds: {{ add .Values.service.drainDelay 25 }}
      containers:
        - {{ include "clingate.container" . | indent 10 | trim }}
          readinessProbe:
            {{- include "clingate.probe" . | nindent 12 }}
            periodSeconds: 2
          livenessProbe:
            {{- include "clingate.probe" . | nindent 12 }}
      volumes:
        {{- include "clingate.volumes" . | nindent 8 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "clingate.podLabels" . | nindent 14 }}
      {{- pick .Values.service "imagePullSecrets" "nodeSelector" "tolerations" "affinity" | toYaml | nindent 6 }}
{{- end }}
