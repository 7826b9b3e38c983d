{{- $alerts := .Values.monitoring.alerts }}
{{- /* The operator names a PodMonitor's job NAMESPACE/NAME. */}}
{{- $job := printf `job="%s/%s"` .Release.Namespace (include "clingate.fullname" .) }}
{{- $callers := $alerts.callers | default (printf `namespace="%s"` .Release.Namespace) }}
{{- $by := "sum by (namespace, job, clingate_question)" }}
{{- $question := "{{ $labels.clingate_question }}" }}
{{- $percent := "{{ $value | humanizePercentage }}" -}}
groups:
  - name: clingate
    rules:
      {{- range $name, $range := dict "15m" "[15m]" "1d" "[1d] offset 15m" }}
      {{- $all := printf "%s (increase(clingate_server_answers_total{%s}%s))" $by $job $range }}
      - record: clingate:escalation_rate:{{ $name }}
        # Where nothing escalated there is no series to count, and the rate is 0.
        expr: |
          (
            {{ $by }} (increase(clingate_server_answers_total{ {{- $job }}, clingate_verdict="escalate"}{{ $range }}))
            or 0 * {{ $all }}
          ) / ({{ $all }} >= {{ $alerts.minAnswers }})
      {{- end }}
      - alert: ClingateEscalationRateJumped
        expr: clingate:escalation_rate:15m{ {{- $job }}} - clingate:escalation_rate:1d > {{ $alerts.shift }}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $question }} escalates {{ $percent }} more of its answers than in the day before."
          description: More calls reach the LLM. Look at the reasons, and at what changed in the callers or the bundle.
      - alert: ClingateEscalationRateCollapsed
        expr: clingate:escalation_rate:1d{ {{- $job }}} - clingate:escalation_rate:15m > {{ $alerts.shift }}
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $question }} escalates {{ $percent }} fewer of its answers than in the day before."
          description: More cases skip the LLM. Look for a raised max_error, a new bundle or repeated input.
      - alert: ClingateOutOfDomain
        expr: |
          {{ $by }} (increase(clingate_server_answers_total{ {{- $job }}, clingate_reason="OUT_OF_DOMAIN"}[15m]))
          / ({{ $by }} (increase(clingate_server_answers_total{ {{- $job }}}[15m])) >= {{ $alerts.minAnswers }})
          > {{ $alerts.outOfDomain }}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $percent }} of the states asked {{ $question }} are out of domain."
          description: The traffic is unlike the certified cases, so the error bound may not hold for the rest of it either.
      {{- $bound := "sum by (namespace, job, clingate_question, clingate_max_error)" }}
      {{- $window := $alerts.auditWindow }}
      {{- $allowed := printf "%s (increase(clingate_client_audit_allowance_total{%s}[%s]))" $bound $callers $window }}
      {{- $audits := printf "%s (increase(clingate_client_audits_total{%s}[%s]))" $bound $callers $window }}
      - alert: ClingateDisagreementAboveBound
        # The binomial's z-score, with a continuity correction, since audits can be few.
        expr: |
          (
            {{ $bound }} (increase(clingate_client_audits_total{ {{- $callers }}, clingate_result="disagree"}[{{ $window }}]))
            - {{ $allowed }} - 0.5
          ) / sqrt({{ $allowed }} * (1 - {{ $allowed }} / ({{ $audits }} >= {{ $alerts.minAudits }})))
          > {{ $alerts.auditSigmas }}
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Audited acts on {{ $question }} disagree with the LLM more often than the certified {{ "{{ $labels.clingate_max_error }}" }}."
          description: The traffic, the prompt or a model has changed. Go back to shadow mode, and fit again on new records.
      - alert: ClingateBoundBroken
        expr: |
          sum by (namespace, job, clingate_question, clingate_result) (increase(clingate_client_broken_bounds_total{ {{- $callers }}}[{{ $window }}]))
          > 0
        labels: {severity: critical}
        annotations:
          summary: "A caller's audits show that {{ $question }} disagrees with the LLM above its bound: {{ "{{ $labels.clingate_result }}" }}."
          description: If it stopped, that caller now sends the question to the LLM. The caller's log gives the counts and the cure.
      - alert: ClingateCallersFallingBack
        expr: |
          sum by (namespace, job, clingate_reason) (increase(clingate_client_fallbacks_total{ {{- $callers }}}[5m]))
          > {{ $alerts.fallbacks }}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Callers get no decision: {{ "{{ $labels.clingate_reason }}" }}."
          description: These calls go to the LLM with no emergency check. The gate is down, slow, overloaded or past a limit.
      - alert: ClingateModelNotLoaded
        expr: clingate_server_model_loaded{ {{- $job }}} == 0
        labels: {severity: critical}
        annotations:
          summary: The gate could not load its model, so every call escalates.
          description: The gate's log gives the cause. Mend the bundle, and the gate loads it.
      - alert: ClingateBundleRefused
        expr: clingate_server_reload_refused{ {{- $job }}} == 1
        labels: {severity: critical}
        annotations:
          summary: The gate refused a changed bundle, and serves the one that it had.
          description: The gate's log gives the cause. Put the last good bundle back now, since a pod that restarts cannot load this one either.
      - alert: ClingateReplicasDiffer
        expr: count by (namespace, job) (count by (namespace, job, clingate_bundle) (clingate_server_bundle{ {{- $job }}})) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The replicas serve different bundles.
          description: An update has reached only some of them. clingate_server_bundle shows what each one serves.
      - alert: ClingateDown
        expr: up{ {{- $job }}, container="clingate"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The gate does not answer scrapes.
          description: Read its log. A sidecar that hangs is not restarted for you.
