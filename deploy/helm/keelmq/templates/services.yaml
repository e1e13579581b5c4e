# For clients. It leads to any ready member, and a standby redirects or relays.
apiVersion: v1
kind: Service
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "" "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "keelmq.memberLabels" . | nindent 4 }}
  ports:
    - {name: keelmq, port: {{ .Values.service.port }}, targetPort: keelmq}
    {{- if .Values.console.exposed }}
    {{- include "keelmq.needMonitors" (dict "root" . "key" "console.exposed") }}
    - {name: console, port: {{ .Values.console.port }}, targetPort: https}
    {{- end }}
---
# The members' own names, which they need before any of them is ready.
apiVersion: v1
kind: Service
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "-members") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "keelmq.memberLabels" . | nindent 4 }}
  ports:
    - {name: keelmq, port: 1414}
    - {name: https, port: 9414}
