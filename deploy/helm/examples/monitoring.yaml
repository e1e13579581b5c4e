# For the Prometheus Operator and Grafana in the namespace `monitoring`.
monitoring:
  serviceMonitor: {enabled: true}
  rules: {enabled: true}
  dashboard: {enabled: true}
networkPolicy:
  monitors:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
mqsc:
  script: |
    DEFINE USER('prometheus') REPLACE
    SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('prometheus') AUTHADD(CONNECT,DSP)
    SET AUTHREC PROFILE('**') OBJTYPE(QUEUE) PRINCIPAL('prometheus') AUTHADD(DSP)
    SET AUTHREC PROFILE('**') OBJTYPE(CHANNEL) PRINCIPAL('prometheus') AUTHADD(DSP)
