{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $own := list (dict "podSelector" (dict "matchLabels" (include "keelmq.releaseLabels" $ | fromYaml))) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "keelmq.metadata" (dict "root" $ "suffix" "") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "keelmq.memberLabels" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 1414}]
      from: {{- concat $own .clients .partners | toYaml | nindent 8 }}
    {{- /* An empty `from` would let everyone in. */}}
    {{- with .monitors }}
    - ports: [{port: 9414}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
  egress:
    - to: {{- concat $own .partners | toYaml | nindent 8 }}
    # DNS. Some clusters' servers listen on 5353 behind their Service.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
{{- end }}
{{- end }}
