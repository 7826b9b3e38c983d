apiVersion: v2
name: clingate
description: An act-or-escalate gate for LLM-doctor agents. Research software, not a medical device.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
