apiVersion: v2
name: example-agent
description: A stand-in agent with clingate as its sidecar. Copy what you need into your own chart.
version: 0.1.0
dependencies:
  - name: clingate
    version: 0.1.0
    repository: file://../clingate
