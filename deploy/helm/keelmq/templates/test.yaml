{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
# Signs in through the Service, and accounts for a few seconds of messages on queues of its own. It fails nothing over.
apiVersion: v1
kind: Pod
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "-test" "annotations" $hook) | nindent 2 }}
{{- $args := list "drill" "--watch=3s" "--max-gap=10s" "--report=/tmp/drill.html" }}
spec: {{- include "keelmq.taskSpec" (dict "root" . "component" "test" "args" $args) | nindent 2 }}
