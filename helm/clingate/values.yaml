# service: a pool of gates that many agents share.
# sidecar: no workload. Your own chart includes "clingate.sidecar", as ../example-agent does.
mode: service

# No image is published. Build the Dockerfile and push it to your registry.
image:
  repository: clingate
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent

# Your own bundle or checkpoint. Without a volume, the shipped bundle is served.
# When its files change, each gate loads them with no restart.
model:
  volume: {}  # such as {configMap: {name: desk}} or {persistentVolumeClaim: {claimName: bundles}}
  paths: ["."]  # folders in the volume, each given as --model

# For the encoder and any checkpoint, in an image built with EXTRAS=torch.
gpu:
  enabled: false
  resource: nvidia.com/gpu

# 0 takes the CPU limit or, without one, every core of the node. From 4 up, there is a worker
# process for each, up to 8, so raise the memory request too.
threads: 2
extraArgs: []  # any flags of `clingate serve`
extraEnv: []

bindAddress: 0.0.0.0  # for the ports that other pods reach; "[::]" in an IPv6 cluster
port: 50051
httpPort: 0  # such as 8080, for Jev's protocol. It has the gRPC port's reach and credentials
metricsPort: 9465  # /metrics, and /healthz for the probes

# No CPU limit: throttling would add pauses longer than a decision.
resources:
  requests:
    cpu: 500m
    memory: 320Mi
  limits:
    memory: 1Gi

securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault

otlp:
  endpoint: ""  # such as http://otel-collector.monitoring:4317
  protocol: grpc
  sampleRatio: 1  # of calls that arrive without a trace; metrics count every call
  headersSecret: ""  # a Secret whose key `headers` holds OTEL_EXPORTER_OTLP_HEADERS

# `clingate proxy`: a second sidecar, or a Deployment with the service's token, TLS and NetworkPolicy.
proxy:
  upstream: ""  # turns it on. The base URL that the agent used, such as https://api.openai.com/v1
  variable: OPENAI_BASE_URL  # which "clingate.clientEnv" points at the proxy
  routes: ""  # --set-file proxy.routes=routes.toml
  redact: ""  # --set-file proxy.redact=scrub.py, which defines redact(text)
  port: 8787
  metricsPort: 9466
  replicas: 2  # in service mode
  grace: 120  # seconds that open streams get to finish
  extraEnv: []
  resources:
    requests:
      cpu: 100m
      memory: 128Mi
    limits:
      memory: 512Mi

# Decision logs, which hold patient text. With a volume the proxy records its calls, and
# "clingate.clientMounts" gives an agent /var/log/clingate for `record=`.
logs:
  volume: {}  # such as {persistentVolumeClaim: {claimName: logs}}; ReadWriteMany for several pods

sidecar:
  socket: false  # a Unix socket in place of 127.0.0.1

service:
  replicas: 2  # without autoscaling
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    cpuUtilization: 70
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  networkPolicy:
    enabled: true
    from:
      - podSelector: {}  # the release's namespace
    metricsFrom:
      - namespaceSelector: {}  # any pod
  tokenSecret: ""  # a Secret with the key `token`; without one, the chart makes it
  tls:
    secret: ""  # a Secret with tls.crt, tls.key and ca.crt, as cert-manager writes
    mutual: false  # ask for a client certificate signed by ca.crt, in place of the token
  # Callers look up the replicas again when a connection ends.
  maxConnectionAge: 15
  # Longer than that plus the cluster's DNS cache, so callers know a replica's successor in time.
  drainDelay: 50
  imagePullSecrets: []
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

monitoring:
  labels: {}  # whatever your Prometheus selects PodMonitors and rules by
  podMonitor:
    enabled: false
    interval: 30s
    agentPort: ""  # in sidecar mode, the name of the agent's own metrics port
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
  alerts:
    enabled: false
    shift: 0.15  # a change in a question's escalation rate, from that of the day before
    outOfDomain: 0.3  # a share of a question's answers
    minAnswers: 200  # in 15 minutes; on fewer, a rate is noise
    fallbacks: 5  # in 5 minutes
    auditWindow: 1d  # over which audited acts are compared with their certificate
    minAudits: 30  # in that window
    auditSigmas: 3  # how many standard deviations above max_error their disagreement must be
    callers: ""  # label matchers for the agents' metrics; by default, the release's namespace
