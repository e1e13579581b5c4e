{{- $name := include "keelmq.name" . }}
{{- /* Each one's pod, by its key in the values. */}}
{{- $companions := dict }}

{{- with .Values.deadLetterHandler }}
{{- if .enabled }}
  {{- $rules := required "deadLetterHandler.rules must hold a rules table" .rules }}
  {{- $args := list "dead-letters" "handle" "--rules=/rules/table" }}
  {{- with .queue }}{{ $args = append $args (printf "--queue=%s" .) }}{{ end }}
  {{- $_ := set $companions "deadLetterHandler" (dict "component" "dead-letters" "args" $args
    "configMaps" (dict "rules" (printf "%s-dead-letters" $name)) "digest" (sha256sum $rules)) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "keelmq.metadata" (dict "root" $ "suffix" "-dead-letters") | nindent 2 }}
data: {{- dict "table" $rules | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.archiver }}
{{- if .enabled }}
  {{- $queue := required "archiver.queue must name the queue that receives the copies" .queue }}
  {{- $args := list "archive" "run" $queue "--database=/archive/archive.db" }}
  {{- with .keep }}{{ $args = append $args (printf "--keep=%s" .) }}{{ end }}
  {{- with .maxSize }}{{ $args = append $args (printf "--max-size=%s" .) }}{{ end }}
  {{- /* A search may sort more than /tmp holds. */}}
  {{- $_ := set $companions "archiver" (dict "component" "archiver" "args" $args
    "claims" (dict "archive" (printf "%s-archive" $name)) "env" (list (dict "name" "SQLITE_TMPDIR" "value" "/archive"))) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "keelmq.metadata" (dict "root" $ "suffix" "-archive" "keep" true) | nindent 2 }}
spec: {{- include "keelmq.claimSpec" . | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.triggerMonitor }}
{{- if .enabled }}
  {{- $image := required "triggerMonitor.image must name an image with keelmq and your programs" .image }}
  {{- if not .allow }}{{ fail "triggerMonitor.allow must name the directories of your programs" }}{{ end }}
  {{- /* The pod's programs end with it, 30 s after SIGTERM. */}}
  {{- $args := compact (list "trigger-monitor" .queue "--stop-timeout=25s") }}
  {{- range .allow }}{{ $args = append $args (printf "--allow=%s" .) }}{{ end }}
  {{- $_ := set $companions "triggerMonitor" (dict "component" "trigger-monitor" "args" $args "image" $image "env" .env) }}
{{- end }}
{{- end }}

{{- range $key, $pod := $companions }}
  {{- $values := get $.Values $key }}
  {{- $secret := include "keelmq.clientSecret" (dict "root" $ "values" $values "key" $key) }}
  {{- $pod = merge $pod (dict "secret" $secret "isLasting" true "resources" $values.resources) }}
  {{- $_ := set $pod "root" $ }}
  {{- $_ := set $pod "args" (concat $pod.args $values.extraArgs) }}
  {{- $labels := set (include "keelmq.releaseLabels" $ | fromYaml) "app.kubernetes.io/component" $pod.component }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "keelmq.metadata" (dict "root" $ "suffix" (printf "-%s" $pod.component)) | nindent 2 }}
spec:
  # A restore holds delivery, and has no member to connect to at first.
  replicas: {{ if $.Values.backup.restore }}0{{ else }}1{{ end }}
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- toYaml $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (dict) $labels $.Values.podLabels | toYaml | nindent 8 }}
      {{- with $pod.digest }}
      annotations: {keelmq/rules: {{ quote . }}}
      {{- end }}
    spec:
      {{- if eq $key "triggerMonitor" }}
      # So that the pod's first process reaps what the programs leave behind.
      shareProcessNamespace: true
      {{- end }}
      {{- include "keelmq.taskSpec" $pod | nindent 6 }}
{{- end }}
