{{- define "clingate.fullname" -}}
{{- $name := contains "clingate" .Release.Name | ternary .Release.Name (printf "%s-clingate" .Release.Name) }}
{{- $name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* On every pod that holds a gate. Not the usual labels, which an agent's pod already has. */}}
{{- define "clingate.podLabels" -}}
clingate/release: {{ .Release.Name | quote }}
{{- end }}

{{- define "clingate.labels" -}}
app.kubernetes.io/name: clingate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "clingate.metadata" -}}
name: {{ include "clingate.fullname" . }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "clingate.labels" . | nindent 2 }}
{{- end }}

{{- define "clingate.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "clingate.address" -}}
{{- if eq .Values.mode "service" -}}
{{ include "clingate.fullname" . }}.{{ .Release.Namespace }}.svc:{{ .Values.port }}
{{- else if .Values.sidecar.socket -}}
unix:/run/clingate/gate.sock
{{- else -}}
127.0.0.1:{{ .Values.port }}
{{- end }}
{{- end }}

{{- define "clingate.tokenSecret" -}}
{{ .Values.service.tokenSecret | default (include "clingate.fullname" .) }}
{{- end }}
