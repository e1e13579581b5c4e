apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "") | nindent 2 }}
spec:
  # One member at a time. maxUnavailable would count from the replicas, which `kubectl scale` can lower.
  minAvailable: {{ sub .Values.members 1 }}
  selector:
    matchLabels: {{- include "keelmq.memberLabels" . | nindent 6 }}
