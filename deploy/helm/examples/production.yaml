# One member in each of three zones, with nightly backups and one application.
queueManager: PAYMENTS
spread: {nodes: required, zones: required}
storage: {size: 100Gi}
resources:
  requests: {cpu: 2, memory: 2Gi}
backup: {enabled: true, keep: 14, size: 200Gi}
tls:
  clients: [orders]
networkPolicy:
  clients:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: orders}
mqsc:
  script: |
    DEFINE QLOCAL(ORDERS.IN) REPLACE
    DEFINE USER('orders') REPLACE
    SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('orders') AUTHADD(CONNECT)
    SET AUTHREC PROFILE(ORDERS.**) OBJTYPE(QUEUE) PRINCIPAL('orders') AUTHADD(PUT,GET,BROWSE,INQ)
