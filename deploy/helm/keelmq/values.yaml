# See docs/kubernetes.md. Neither of the first two can be changed by an upgrade alone.
queueManager: QM1
# 3 or 5.
members: 3

# The name of the client Service, and the start of every other name. The default is the release's name.
fullnameOverride: ""
clusterDomain: cluster.local

image:
  # Build it with `make image`, and push it to your own registry.
  repository: keelmq
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The script is applied again when it changes, with no restart. Give at most one of the three.
mqsc:
  script: ""
  # Your own, with the key config.mqsc. A script with passwords belongs in a Secret.
  configMap: ""
  secret: ""

tls:
  # Your own CA (tls.crt and tls.key), with which the chart signs. Otherwise it makes one.
  caSecret: ""
  # Your own certificates (tls.crt, tls.key and ca.crt), so that the chart signs nothing. Give both or neither.
  memberSecret: ""
  administratorSecret: ""
  # The user that the administrator's certificate names.
  administrator: admin
  # The subject of a queue manager's certificate, for a memberSecret whose CN is not qmgr:NAME.
  queueManagerSubject: ""
  # Further names and addresses that clients use, such as a load balancer's.
  hosts: []
  # Users to issue certificates for. Each gets the Secret NAME-client-USER.
  clients: []
  # An upgrade renews a certificate in the last third of its life, and all of them when `renewal` changes.
  days: 365
  renewal: 0
  # PEM: further CAs to trust, and revocation lists.
  trustedCAs: ""
  revocationList: ""

storage:
  size: 20Gi
  # The default is the cluster's default class.
  className: ""

service:
  type: ClusterIP
  port: 1414
  annotations: {}

# `required` leaves a member pending rather than put two on a node, or too many in a zone.
spread:
  nodes: preferred
  zones: preferred
  zoneKey: topology.kubernetes.io/zone

networkPolicy:
  enabled: true
  # Who may connect, as NetworkPolicy peers. The default is any pod in the namespace.
  clients:
    - podSelector: {}
  # Other queue managers, to and from which channels run.
  partners:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: keelmq}
  # Who may reach the HTTP port, for metrics and the console. Probes and port-forward need no rule.
  monitors: []

backup:
  enabled: false
  schedule: "17 2 * * *"
  keep: 7
  size: 50Gi
  className: ""
  # Your own claim, in place of the one that the chart makes.
  claim: ""
  # A file on that claim. While this is set no member runs, and a Job restores the file for the first.
  restore: ""

console:
  # Adds its port to the client Service.
  exposed: false
  port: 9414
  # The names that browsers use, other than the Service's own and localhost.
  hosts: []

# These three each run in a pod of their own, and sign in as `user`, whom your script must define and authorize, as in
# examples/companions.yaml. The chart issues the certificate, unless `secret` names your own.
deadLetterHandler:
  enabled: false
  # The rules table. A change restarts the handler.
  rules: ""
  # The default is the table's INPUTQ, or else the queue manager's DEADQ.
  queue: ""
  user: dead-letters
  secret: ""
  extraArgs: []
  # The default is jobResources.
  resources: {}

archiver:
  enabled: false
  # The queue that others name as their STREAMQ.
  queue: ""
  # The oldest messages go when either is reached. Empty means no limit. Leave the volume room for the database's log.
  keep: 30d
  maxSize: 15GiB
  size: 20Gi
  className: ""
  user: archiver
  secret: ""
  extraArgs: []
  resources: {}

triggerMonitor:
  enabled: false
  # Your own, built FROM the KeelMQ image, and the directories in it that hold your programs.
  image: ""
  allow: []
  # The default is SYSTEM.DEFAULT.INITIATION.QUEUE.
  queue: ""
  # As in a container. The programs inherit it.
  env: []
  user: triggers
  secret: ""
  extraArgs: []
  resources: {}

# The first two need the Prometheus Operator. `labels` are those that your Prometheus or Grafana selects by.
monitoring:
  serviceMonitor:
    enabled: false
    interval: 15s
    # As for the three programs above.
    user: prometheus
    secret: ""
    labels: {}
  # These cover every queue manager, so enable them in one release only.
  rules:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

# A uniform cluster of several releases.
cluster:
  name: ""
  # One or two of {queueManager, address}.
  repositories: []
  # Where the other queue managers reach this one. The default is the client Service.
  address: ""

# The number of the pod that is active whenever it can be.
preferredMember: null
# `[::]` in an IPv6 cluster.
listenHost: 0.0.0.0
logFormat: json
# Further settings of `keelmq serve`, such as --keep-log-mib=256.
extraArgs: []

resources:
  requests: {cpu: 250m, memory: 1Gi}
  limits: {memory: 2Gi}
jobResources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 1Gi}

# A rolling update waits this long after each member, so that DNS caches drop its old address before it is handed to.
minReadySeconds: 30
# A member serves this long after it leaves the Service, so that no client is sent to one that has stopped.
drainSeconds: 5
livenessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
readinessProbe: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 3}

# Set these to null where the platform assigns ids.
podSecurityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
nodeAffinity: {}
priorityClassName: ""
