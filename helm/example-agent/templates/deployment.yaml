{{- $gate := .Subcharts.clingate }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name }}
        {{- include "clingate.podLabels" $gate | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      initContainers:
        {{- include "clingate.sidecar" $gate | nindent 8 }}
      containers:
        - name: agent
          image: {{ include "clingate.image" $gate | quote }}
          command: [python, -c, {{ .Files.Get "files/agent.py" | quote }}]
          env:
            {{- include "clingate.clientEnv" $gate | nindent 12 }}
            - {name: METRICS_HOST, value: {{ quote $gate.Values.bindAddress }}}
            - {name: METRICS_PORT, value: {{ quote .Values.metricsPort }}}
          ports:
            - {name: metrics, containerPort: {{ .Values.metricsPort }}}
          volumeMounts:
            {{- include "clingate.clientMounts" $gate | nindent 12 }}
          securityContext:
            {{- merge (dict "runAsUser" 1000) $gate.Values.securityContext | toYaml | nindent 12 }}
      volumes:
        {{- include "clingate.volumes" $gate | nindent 8 }}
