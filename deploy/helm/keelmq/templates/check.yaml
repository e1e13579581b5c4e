{{- if .Values.mqsc.script }}
{{- $hook := dict "helm.sh/hook" "pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
# Running members ignore a script that they cannot parse, but none could start with it. So it stops the upgrade.
apiVersion: v1
kind: ConfigMap
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "-check" "annotations" $hook) | nindent 2 }}
data: {{- dict "config.mqsc" .Values.mqsc.script | toYaml | nindent 2 }}
---
{{- $hook = merge (dict "helm.sh/hook-weight" "1" "helm.sh/hook-output-log-policy" "hook-failed") $hook }}
apiVersion: batch/v1
kind: Job
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "-check" "annotations" $hook) | nindent 2 }}
spec:
  backoffLimit: 0
  template:
    spec:
      {{- include "keelmq.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: check
          image: {{ include "keelmq.image" . | quote }}
          {{- include "keelmq.container" . | nindent 10 }}
          args:
            - serve
            - --check
            - --qmgr={{ .Values.queueManager }}
            - --data=/var/lib/keelmq
            {{- include "keelmq.scriptArguments" . | nindent 12 }}
          resources: {{ toJson .Values.jobResources }}
          volumeMounts: [{name: config, mountPath: /etc/keelmq/config, readOnly: true}]
      volumes: [{name: config, configMap: {name: {{ include "keelmq.name" . }}-check}}]
{{- end }}
