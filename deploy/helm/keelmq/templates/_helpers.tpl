{{- define "keelmq.name" -}}
{{- $name := .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) .Chart.IsRoot) -}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$" $name) -}}
{{- fail (printf "%q must be at most 40 lower-case letters, digits and hyphens, and start with a letter; set fullnameOverride" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "keelmq.domain" -}}
{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{- define "keelmq.address" -}}
{{ include "keelmq.name" . }}.{{ include "keelmq.domain" . }}:{{ .Values.service.port }}
{{- end }}

{{/* The client Service's names, with commas between them. */}}
{{- define "keelmq.serviceHosts" -}}
{{- $name := include "keelmq.name" . -}}
{{ $name }},{{ $name }}.{{ .Release.Namespace }},{{ $name }}.{{ .Release.Namespace }}.svc,{{ $name }}.{{ include "keelmq.domain" . }}
{{- end }}

{{- define "keelmq.releaseLabels" -}}
app.kubernetes.io/name: keelmq
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "keelmq.memberLabels" -}}
{{ include "keelmq.releaseLabels" . }}
app.kubernetes.io/component: member
{{- end }}

{{/* Takes the root, a suffix for the name, further labels and annotations, and whether the object outlives the release. */}}
{{- define "keelmq.metadata" -}}
name: {{ include "keelmq.name" .root }}{{ .suffix }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "keelmq.releaseLabels" .root | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  {{- with .labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- $annotations := merge (dict) (.annotations | default dict) }}
{{- if .keep }}{{ $_ := set $annotations "helm.sh/resource-policy" "keep" }}{{ end }}
{{- with $annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What every pod has. It gets no token, since nothing here calls the Kubernetes API. */}}
{{- define "keelmq.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  # Otherwise every mount would open the private files of a volume to the group.
  fsGroupChangePolicy: OnRootMismatch
  {{- with .Values.podSecurityContext }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "keelmq.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "keelmq.container" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Only these three keys are mounted, whatever else a supplied Secret holds. Its group may read them. */}}
{{- define "keelmq.tlsVolume" -}}
name: tls
secret:
  secretName: {{ quote . }}
  defaultMode: 288
  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}, {key: ca.crt, path: ca.crt}]
{{- end }}

{{- define "keelmq.administratorSecret" -}}
{{ .Values.tls.administratorSecret | default (printf "%s-admin" (include "keelmq.name" .)) }}
{{- end }}

{{- define "keelmq.clientSuffix" -}}
-client-{{ lower . | replace "_" "-" }}
{{- end }}

{{/* The Secret of a program that signs in as a user of its own. Takes the root, the program's values, and their key. */}}
{{- define "keelmq.clientSecret" -}}
{{- if and .root.Values.tls.memberSecret (not .values.secret) -}}
{{- fail (printf "with tls.memberSecret the chart signs nothing; name a Secret with a user's certificate in %s.secret" .key) -}}
{{- end -}}
{{ .values.secret | default (print (include "keelmq.name" .root) (include "keelmq.clientSuffix" .values.user)) }}
{{- end }}

{{/* Takes the root, and the setting that is of no use unless someone may reach the HTTP port. */}}
{{- define "keelmq.needMonitors" -}}
{{- if and .root.Values.networkPolicy.enabled (not .root.Values.networkPolicy.monitors) -}}
{{- fail (printf "%s needs networkPolicy.monitors, which says who may reach the HTTP port" .key) -}}
{{- end -}}
{{- end }}

{{/*
A pod that runs one keelmq command. Takes the root, a component and args, and optionally claims and configMaps by mount,
env, image, resources, isLasting, and a secret in place of the administrator's.
*/}}
{{- define "keelmq.task" -}}
metadata:
  labels:
    {{- include "keelmq.releaseLabels" .root | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
spec: {{- include "keelmq.taskSpec" . | nindent 2 }}
{{- end }}

{{- define "keelmq.taskSpec" -}}
{{ include "keelmq.pod" .root }}
restartPolicy: {{ if .isLasting }}Always{{ else }}Never{{ end }}
containers:
  - name: {{ .component }}
    image: {{ .image | default (include "keelmq.image" .root) | quote }}
    {{- include "keelmq.container" .root | nindent 4 }}
    args: {{ toJson .args }}
    env:
      - {name: KEELMQ_CONN, value: {{ include "keelmq.address" .root | quote }}}
      - {name: KEELMQ_TLS_CA, value: /etc/keelmq/tls/ca.crt}
      - {name: KEELMQ_TLS_CERT, value: /etc/keelmq/tls/tls.crt}
      - {name: KEELMQ_TLS_KEY, value: /etc/keelmq/tls/tls.key}
      {{- range .env }}
      - {{ toJson . }}
      {{- end }}
    resources: {{ toJson (.resources | default .root.Values.jobResources) }}
    volumeMounts:
      - {name: tls, mountPath: /etc/keelmq/tls, readOnly: true}
      - {name: tmp, mountPath: /tmp}
      {{- range $mount, $_ := merge (dict) (.claims | default dict) (.configMaps | default dict) }}
      - {name: {{ $mount }}, mountPath: /{{ $mount }}}
      {{- end }}
volumes:
  - {{ include "keelmq.tlsVolume" (.secret | default (include "keelmq.administratorSecret" .root)) | indent 4 | trim }}
  - {name: tmp, emptyDir: {sizeLimit: 64Mi}}
  {{- range $mount, $claim := .claims }}
  - {name: {{ $mount }}, persistentVolumeClaim: {claimName: {{ quote $claim }}}}
  {{- end }}
  {{- range $mount, $configMap := .configMaps }}
  - {name: {{ $mount }}, configMap: {name: {{ quote $configMap }}}}
  {{- end }}
{{- end }}

{{/* Takes a size and a className. */}}
{{- define "keelmq.claimSpec" -}}
accessModes: [ReadWriteOnce]
resources: {requests: {storage: {{ quote .size }}}}
{{- with .className }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}

{{/* The settings of `keelmq serve` that the MQSC script depends on. */}}
{{- define "keelmq.scriptArguments" -}}
- --mqsc=/etc/keelmq/config/config.mqsc
- {{ printf "--conname=%s" (.Values.cluster.address | default (include "keelmq.address" .)) | quote }}
{{- with .Values.cluster.name }}
- --uniform-cluster={{ . }}
{{- end }}
{{- range $index, $it := .Values.cluster.repositories }}
{{- if not $.Values.cluster.name }}{{ fail "cluster.repositories needs a cluster.name" }}{{ end }}
- --repository{{ add1 $index }}-name={{ $it.queueManager }}
- {{ printf "--repository%d-conname=%s" (add1 $index) $it.address | quote }}
{{- end }}
{{- end }}
