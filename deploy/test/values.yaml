# Small enough for one node, and quick to roll.
storage: {size: 2Gi}
backup: {size: 2Gi}
resources:
  requests: {cpu: 50m, memory: 128Mi}
jobResources:
  requests: {cpu: 10m}
minReadySeconds: 3
drainSeconds: 2
livenessProbe: {periodSeconds: 3, timeoutSeconds: 3, failureThreshold: 5}
tls:
  hosts: [mq.test]
mqsc:
  script: DEFINE QLOCAL(RESTING) REPLACE
