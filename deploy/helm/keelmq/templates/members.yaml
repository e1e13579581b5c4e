{{- $name := include "keelmq.name" . }}
{{- $data := dict "queueManager" .Values.queueManager "count" (toString .Values.members) }}
{{- with (lookup "v1" "ConfigMap" .Release.Namespace (printf "%s-members" $name)).data }}
{{- if ne .queueManager $data.queueManager }}
{{- fail (printf "the volumes of %s hold queue manager %s, which cannot be renamed. To discard it: helm uninstall, and then kubectl -n %s delete pvc,configmap,secret -l app.kubernetes.io/instance=%s" $name .queueManager $.Release.Namespace $.Release.Name) }}
{{- else if ne .count $data.count }}
{{- fail (printf "%s has %s members, and a change of pods alone does not change who votes. To grow: kubectl -n %s delete configmap %s-members, upgrade without --wait, and run `keelmq member add` for each new pod. To shrink: run `keelmq member remove` for the last two pods, delete that ConfigMap, and upgrade. See \"Changing the number of members\" in docs/kubernetes.md" $name .count $.Release.Namespace $name) }}
{{- end }}
{{- end }}
# What the volumes were formed as. It is immutable, so that a tool without `lookup` cannot change it unawares either.
# No pod may use it: a kubelet would go on serving the old one after it has been deleted and made again.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "-members" "keep" true) | nindent 2 }}
immutable: true
data: {{- toYaml $data | nindent 2 }}
