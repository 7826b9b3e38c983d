{{/*
For the `initContainers` of your pod: {{ include "clingate.sidecar" .Subcharts.clingate }}

A pod is unready while any sidecar fails a readiness probe or is being restarted, and an agent works
without its gate. So there is only a startup probe, and a gate that dies is restarted inside its
container. SIGHUP is passed on, and ends a `wait` early. The umask opens the socket to the agent,
whatever its user.
*/}}
{{- define "clingate.sidecar" -}}
{{- if ne .Values.mode "sidecar" }}
{{- fail "A chart that includes clingate.sidecar must set clingate.mode to sidecar." }}
{{- end -}}
- {{ include "clingate.container" . | indent 2 | trim }}
  restartPolicy: Always
  command:
    - sh
    - -c
    - |
      umask 0
      trap 'kill $!; wait; exit 0' TERM
      trap 'kill -HUP $!; passed=1' HUP
      while true; do
        clingate "$@" &
        while passed=; wait $!; status=$?; [ "$passed" ]; do :; done
        echo "The gate exited with status $status. Restarting it." >&2
        sleep 1
      done
    - sh
{{- if .Values.proxy.upstream }}
- {{ include "clingate.proxyContainer" . | indent 2 | trim }}
  restartPolicy: Always
{{- end }}
{{- end }}

{{/* For the `env` of the agent's container. */}}
{{- define "clingate.clientEnv" -}}
- name: CLINGATE_ADDRESS
  value: {{ include "clingate.address" . | quote }}
{{- if .Values.proxy.upstream }}
- name: {{ .Values.proxy.variable }}
  value: {{ include "clingate.proxyUrl" . | quote }}
{{- end }}
{{- end }}
