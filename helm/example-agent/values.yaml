metricsPort: 9464

# Any value of ../clingate/values.yaml. The stand-in agent runs in the gate's image.
clingate:
  mode: sidecar
  monitoring:
    podMonitor:
      agentPort: metrics
