{{/* The proxy's container, as far as both modes share it. Its callers need the gate's credentials. */}}
{{- define "clingate.proxyContainer" -}}
{{- $service := eq .Values.mode "service" }}
{{- $proxy := .Values.proxy }}
{{- $tls := $service | ternary .Values.service.tls dict -}}
name: clingate-proxy
image: {{ include "clingate.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
args:
  - proxy
  - {{ printf "--upstream=%s" $proxy.upstream | quote }}
  - --listen={{ $service | ternary .Values.bindAddress "127.0.0.1" }}:{{ $proxy.port }}
  - --metrics={{ .Values.bindAddress }}:{{ $proxy.metricsPort }}
  - --grace={{ $proxy.grace }}
  - --routes=/etc/clingate/proxy/routes.toml
  {{- if .Values.logs.volume }}
  - --record=/var/log/clingate/proxy
  {{- end }}
  {{- if $proxy.redact }}
  - --redact=redaction:redact
  {{- end }}
  {{- if $tls.secret }}
  - --tls-cert=/etc/clingate/tls/tls.crt
  - --tls-key=/etc/clingate/tls/tls.key
  {{- end }}
  {{- if $tls.mutual }}
  - --tls-client-ca=/etc/clingate/tls/ca.crt
  {{- end }}
env:
  - {name: PYTHONPATH, value: /etc/clingate/proxy}
  {{- /* Files are read at the start, so a change to them must replace the pod. */}}
  - {name: FILES_CHECKSUM, value: {{ print $proxy.routes $proxy.redact | sha256sum | quote }}}
  - {name: CLINGATE_ADDRESS, value: {{ include "clingate.address" . | quote }}}
  {{- if $service }}
  {{- include "clingate.credentialsEnv" . | nindent 2 }}
  {{- if not $tls.mutual }}
  - {name: CLINGATE_PROXY_TOKEN, value: $(CLINGATE_TOKEN)}
  {{- end }}
  {{- end }}
  {{- include "clingate.otlpEnv" .Values.otlp | nindent 2 }}
  {{- with $proxy.extraEnv }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
ports:
  - {name: proxy-metrics, containerPort: {{ $proxy.metricsPort }}}
startupProbe:
  httpGet: {path: /healthz, port: {{ $proxy.metricsPort }}}
  periodSeconds: 1
  failureThreshold: 60
resources:
  {{- toYaml $proxy.resources | nindent 2 }}
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
volumeMounts:
  - {name: clingate-proxy, mountPath: /etc/clingate/proxy, readOnly: true}
  {{- include "clingate.clientMounts" . | nindent 2 }}
{{- end }}

{{/* For the `volumes` of a pod that calls the gate. */}}
{{- define "clingate.callerVolumes" -}}
{{- if .Values.proxy.upstream }}
- name: clingate-proxy
  configMap: {name: {{ include "clingate.proxyName" . }}}
{{- end }}
{{- with .Values.logs.volume }}
- name: clingate-logs
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "clingate.proxyName" -}}
{{ include "clingate.fullname" . | trunc 57 | trimSuffix "-" }}-proxy
{{- end }}

{{- define "clingate.proxyMetadata" -}}
{{- set (include "clingate.metadata" . | fromYaml) "name" (include "clingate.proxyName" .) | toYaml }}
{{- end }}

{{- define "clingate.proxyLabels" -}}
clingate/proxy: {{ .Release.Name | quote }}
{{- end }}

{{- define "clingate.proxyUrl" -}}
{{- if eq .Values.mode "service" -}}
http{{ if .Values.service.tls.secret }}s{{ end }}://{{ include "clingate.proxyName" . }}.{{ .Release.Namespace }}.svc
{{- else -}}
http://127.0.0.1
{{- end }}:{{ .Values.proxy.port }}
{{- end }}
