{{- $gate := .Subcharts.clingate }}
# The sidecar stops when the agent's container exits, so a Job completes.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      initContainers:
        {{- include "clingate.sidecar" $gate | nindent 8 }}
      containers:
        - name: agent
          image: {{ include "clingate.image" $gate | quote }}
          args: [decide, A 30-year-old man has an itchy rash.]
          env:
            {{- include "clingate.clientEnv" $gate | nindent 12 }}
          volumeMounts:
            {{- include "clingate.clientMounts" $gate | nindent 12 }}
          securityContext:
            {{- toYaml $gate.Values.securityContext | nindent 12 }}
      volumes:
        {{- include "clingate.volumes" $gate | nindent 8 }}
