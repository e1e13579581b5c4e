{{- $name := include "keelmq.name" . }}
{{- $backup := .Values.backup }}
{{- $claim := $backup.claim | default (printf "%s-backups" $name) }}
{{- if and $backup.enabled (not $backup.claim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "-backups" "keep" true) | nindent 2 }}
spec: {{- include "keelmq.claimSpec" $backup | nindent 2 }}
{{- end }}

{{- if $backup.restore }}
  {{- range untilStep 1 5 1 }}
    {{- if lookup "v1" "PersistentVolumeClaim" $.Release.Namespace (printf "data-%s-%d" $name .) }}
      {{- fail (printf "backup.restore needs the members' volumes gone, but data-%s-%d exists. See \"Restoring\" in docs/kubernetes.md" $name .) }}
    {{- end }}
  {{- end }}
  {{- $args := list "restore" (printf "/backups/%s" $backup.restore) "--data=/data/data" (printf "--name=%s-0" $name) }}
  {{- $task := include "keelmq.task" (dict "root" . "component" "restore" "args" $args "claims" (dict "backups" $claim "data" (printf "data-%s-0" $name))) }}
---
# The StatefulSet finds it by its name.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-{{ $name }}-0
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "keelmq.memberLabels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec: {{- include "keelmq.claimSpec" .Values.storage | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" (printf "-restore-%.8s" (sha256sum $task))) | nindent 2 }}
spec:
  backoffLimit: 0
  template: {{- $task | nindent 4 }}

{{- else if $backup.enabled }}
  {{- $args := list "backup" "/backups" (printf "--keep=%d" (int $backup.keep)) }}
  {{- $task := include "keelmq.task" (dict "root" . "component" "backup" "args" $args "claims" (dict "backups" $claim)) }}
---
# `keelmq backup` reads the new file back and checks it before it deletes any old one.
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "-backup") | nindent 2 }}
spec:
  schedule: {{ quote $backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A Job that cannot start must not hold up all later ones.
      activeDeadlineSeconds: 43200
      template: {{- $task | nindent 8 }}
  {{- if not $backup.claim }}
---
# A first backup at once. Most claims are bound only when a pod uses them, and `helm --wait` waits for that.
apiVersion: batch/v1
kind: Job
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" (printf "-backup-%.8s" (sha256sum $task))) | nindent 2 }}
spec:
  backoffLimit: 12
  template: {{- $task | nindent 4 }}
  {{- end }}
{{- end }}
