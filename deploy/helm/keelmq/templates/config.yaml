{{- with .Values.mqsc }}
{{- if gt (len (compact (list .script .configMap .secret))) 1 }}
{{- fail "give only one of mqsc.script, mqsc.configMap and mqsc.secret" }}
{{- end }}
{{- end }}
# Members read these again when they change, so a change restarts no pod.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "-config") | nindent 2 }}
data: {{- dict "config.mqsc" .Values.mqsc.script "crl.pem" .Values.tls.revocationList | toYaml | nindent 2 }}
