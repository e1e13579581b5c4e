{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
{{- include "keelmq.needMonitors" (dict "root" $ "key" "monitoring.serviceMonitor") }}
{{- $secret := include "keelmq.clientSecret" (dict "root" $ "values" . "key" "monitoring.serviceMonitor") }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "keelmq.metadata" (dict "root" $ "suffix" "" "labels" .labels) | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "keelmq.releaseLabels" $ | nindent 6 }}
  endpoints:
    # Only the members' Service has this port. It also lists those that are not ready, which matter most.
    - port: https
      scheme: https
      path: /metrics
      interval: {{ .interval }}
      tlsConfig:
        serverName: {{ include "keelmq.name" $ }}.{{ include "keelmq.domain" $ }}
        ca: {secret: {name: {{ quote $secret }}, key: ca.crt}}
        cert: {secret: {name: {{ quote $secret }}, key: tls.crt}}
        keySecret: {name: {{ quote $secret }}, key: tls.key}
{{- end }}
{{- end }}

{{- with .Values.monitoring.rules }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "keelmq.metadata" (dict "root" $ "suffix" "" "labels" .labels) | nindent 2 }}
spec: {{- $.Files.Get "monitoring/alerts.yaml" | required "the chart lacks monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "keelmq.metadata" (dict "root" $ "suffix" "-dashboard" "labels" .labels) | nindent 2 }}
data:
  keelmq.json: {{ $.Files.Get "monitoring/dashboard.json" | required "the chart lacks monitoring/dashboard.json" | toJson }}
{{- end }}
{{- end }}
