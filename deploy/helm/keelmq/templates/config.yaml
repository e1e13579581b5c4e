{{- with .Values.mqsc }}
{{- if gt (len (compact (list .script .configMap .secret))) 1 }}
{{- fail "give only one of mqsc.script, mqsc.configMap and mqsc.secret" }}
{{- end }}
{{- end }}
{{- $name := include "keelmq.name" . }}
{{- $list := list }}
{{- range until (int .Values.members) }}
{{- $list = append $list (printf "%s-%d=%s-%d.%s-members.%s:1414" $name . $name . $name (include "keelmq.domain" $)) }}
{{- end }}
# A change here restarts no pod. Members read the files again, and an outdated list of members does no harm.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "-config") | nindent 2 }}
data: {{- dict "members" (join "," $list) "config.mqsc" .Values.mqsc.script "crl.pem" .Values.tls.revocationList | toYaml | nindent 2 }}
