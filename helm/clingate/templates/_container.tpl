{{/* The gate's container, as far as both modes share it. */}}
{{- define "clingate.container" -}}
{{- $service := eq .Values.mode "service" }}
{{- $resources := deepCopy .Values.resources }}
{{- if .Values.gpu.enabled }}
{{- $resources = merge $resources (dict "limits" (dict .Values.gpu.resource 1)) }}
{{- end -}}
name: clingate
image: {{ include "clingate.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
args:
  - serve
  - --threads={{ .Values.threads }}
  {{- if $service }}
  - --listen={{ .Values.bindAddress }}:{{ .Values.port }}
  - --max-connection-age={{ .Values.service.maxConnectionAge }}
  - --drain-delay={{ .Values.service.drainDelay }}
  {{- if .Values.service.tls.secret }}
  - --tls-cert=/etc/clingate/tls/tls.crt
  - --tls-key=/etc/clingate/tls/tls.key
  {{- end }}
  {{- if .Values.service.tls.mutual }}
  - --tls-client-ca=/etc/clingate/tls/ca.crt
  {{- end }}
  {{- else }}
  - --listen={{ include "clingate.address" . }}
  - --escalate-on-bad-model
  {{- end }}
  {{- with .Values.httpPort }}
  - --http={{ $service | ternary $.Values.bindAddress "127.0.0.1" }}:{{ . }}
  {{- end }}
  {{- if .Values.model.volume }}
  {{- range .Values.model.paths }}
  - {{ printf "--model=%s" (clean (printf "/models/%s" .)) | quote }}
  {{- end }}
  {{- end }}
  {{- if .Values.gpu.enabled }}
  - --device=cuda
  {{- end }}
  {{- range .Values.extraArgs }}
  - {{ quote . }}
  {{- end }}
env:
  {{- /* A variable, so that `clingate stats` finds it under `kubectl exec`. */}}
  - name: CLINGATE_METRICS
    value: "{{ .Values.bindAddress }}:{{ .Values.metricsPort }}"
  {{- if $service }}
  {{- include "clingate.tokenEnv" . | nindent 2 }}
  {{- end }}
  {{- include "clingate.otlpEnv" .Values.otlp | nindent 2 }}
  {{- with .Values.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
ports:
  {{- if $service }}
  - name: grpc
    containerPort: {{ .Values.port }}
  {{- with .Values.httpPort }}
  - name: systemone
    containerPort: {{ . }}
  {{- end }}
  {{- end }}
  - name: gate-metrics
    containerPort: {{ .Values.metricsPort }}
startupProbe:
  {{- include "clingate.probe" . | nindent 2 }}
  periodSeconds: 1
  failureThreshold: 180
resources:
  {{- toYaml $resources | nindent 2 }}
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
volumeMounts:
  - name: clingate-tmp
    mountPath: /tmp
  {{- if .Values.model.volume }}
  - name: clingate-models
    mountPath: /models
    readOnly: true
  {{- end }}
  {{- include "clingate.linkMounts" . | nindent 2 }}
{{- end }}

{{/* A gRPC probe can reach neither loopback, nor a socket, nor a server that speaks TLS. */}}
{{- define "clingate.probe" -}}
httpGet:
  path: /healthz
  port: {{ .Values.metricsPort }}
timeoutSeconds: 5
{{- end }}

{{- define "clingate.otlpEnv" -}}
{{- if .endpoint -}}
- name: OTEL_EXPORTER_OTLP_ENDPOINT
  value: {{ quote .endpoint }}
- name: OTEL_EXPORTER_OTLP_PROTOCOL
  value: {{ .protocol }}
- name: OTEL_TRACES_SAMPLER
  value: parentbased_traceidratio
- name: OTEL_TRACES_SAMPLER_ARG
  value: {{ quote .sampleRatio }}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
- name: OTEL_RESOURCE_ATTRIBUTES
  value: k8s.pod.name=$(POD_NAME),service.instance.id=$(POD_NAME)
{{- with .headersSecret }}
- name: OTEL_EXPORTER_OTLP_HEADERS
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: headers}
{{- end }}
{{- end }}
{{- end }}

{{- define "clingate.tokenEnv" -}}
{{- if not .Values.service.tls.mutual -}}
- name: CLINGATE_TOKEN
  valueFrom:
    secretKeyRef: {name: {{ include "clingate.tokenSecret" . | quote }}, key: token}
{{- end }}
{{- end }}

{{/* For the chart's own callers of the service. */}}
{{- define "clingate.credentialsEnv" -}}
{{- include "clingate.tokenEnv" . }}
{{- if .Values.service.tls.secret }}
- {name: CLINGATE_TLS_CA, value: /etc/clingate/tls/ca.crt}
{{- end }}
{{- if .Values.service.tls.mutual }}
- {name: CLINGATE_TLS_CLIENT_CERT, value: /etc/clingate/tls/tls.crt}
- {name: CLINGATE_TLS_CLIENT_KEY, value: /etc/clingate/tls/tls.key}
{{- end }}
{{- end }}

{{/* For the `volumes` of a pod that holds a gate. */}}
{{- define "clingate.volumes" -}}
- name: clingate-tmp
  emptyDir: {sizeLimit: 256Mi}
{{- with .Values.model.volume }}
- name: clingate-models
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- if eq .Values.mode "service" }}
{{- with .Values.service.tls.secret }}
- name: clingate-tls
  secret: {secretName: {{ quote . }}}
{{- end }}
{{- else if .Values.sidecar.socket }}
- name: clingate-socket
  emptyDir: {medium: Memory, sizeLimit: 1Mi}
{{- end }}
{{- if eq .Values.mode "sidecar" }}
{{- include "clingate.callerVolumes" . }}
{{- end }}
{{- end }}

{{/* For the `volumeMounts` of a container that calls it. */}}
{{- define "clingate.clientMounts" -}}
{{- include "clingate.linkMounts" . }}
{{- if .Values.logs.volume }}
- {name: clingate-logs, mountPath: /var/log/clingate}
{{- end }}
{{- end }}

{{/* What both ends of a connection to the gate need. */}}
{{- define "clingate.linkMounts" -}}
{{- if eq .Values.mode "service" }}
{{- if .Values.service.tls.secret -}}
- name: clingate-tls
  mountPath: /etc/clingate/tls
  readOnly: true
{{- end }}
{{- else if .Values.sidecar.socket -}}
- name: clingate-socket
  mountPath: /run/clingate
{{- end }}
{{- end }}
