{{- $name := include "keelmq.name" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "") | nindent 2 }}
spec:
  replicas: {{ if .Values.backup.restore }}0{{ else }}{{ .Values.members }}{{ end }}
  serviceName: {{ $name }}-members
  # No member is ready until a majority runs, so they cannot start in turn.
  podManagementPolicy: Parallel
  minReadySeconds: {{ .Values.minReadySeconds }}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels: {{- include "keelmq.memberLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "keelmq.memberLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "keelmq.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      affinity:
        {{- with .Values.nodeAffinity }}
        nodeAffinity: {{- toYaml . | nindent 10 }}
        {{- end }}
        {{- $members := dict "matchLabels" (include "keelmq.memberLabels" . | fromYaml) }}
        {{- $sameNode := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $members }}
        podAntiAffinity:
          {{- if eq .Values.spread.nodes "required" }}
          requiredDuringSchedulingIgnoredDuringExecution: [{{ toJson $sameNode }}]
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {{ toJson $sameNode }}}]
          {{- end }}
      topologySpreadConstraints:
        - topologyKey: {{ quote .Values.spread.zoneKey }}
          maxSkew: 1
          labelSelector: {{ toJson $members }}
          {{- if eq .Values.spread.zones "required" }}
          whenUnsatisfiable: DoNotSchedule
          # Of two zones, one would hold a majority.
          minDomains: 3
          {{- else }}
          whenUnsatisfiable: ScheduleAnyway
          {{- end }}
      containers:
        - name: keelmq
          image: {{ include "keelmq.image" . | quote }}
          {{- include "keelmq.container" . | nindent 10 }}
          args:
            - serve
            - --qmgr={{ .Values.queueManager }}
            - --name=$(POD)
            - --members=$(MEMBERS)
            - --data=/var/lib/keelmq/data
            - --listen={{ .Values.listenHost }}:1414
            - --http={{ .Values.listenHost }}:9414
            - --http-host={{ concat (include "keelmq.serviceHosts" . | splitList ",") .Values.console.hosts | join "," }}
            - --tls-cert=/etc/keelmq/tls/tls.crt
            - --tls-key=/etc/keelmq/tls/tls.key
            - --tls-ca=/etc/keelmq/tls/ca.crt
            {{- if .Values.tls.revocationList }}
            - --tls-crl=/etc/keelmq/config/crl.pem
            {{- end }}
            {{- with .Values.tls.queueManagerSubject }}
            - {{ printf "--qmgr-subject=%s" . | quote }}
            {{- end }}
            - --administrator={{ .Values.tls.administrator }}
            {{- include "keelmq.scriptArguments" . | nindent 12 }}
            {{- if not (kindIs "invalid" .Values.preferredMember) }}
            {{- if ge (int .Values.preferredMember) (int .Values.members) }}{{ fail "preferredMember must be less than members" }}{{ end }}
            - --preferred={{ $name }}-{{ .Values.preferredMember }}
            {{- end }}
            - --log-format={{ .Values.logFormat }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: MEMBERS, valueFrom: {configMapKeyRef: {name: {{ $name }}-config, key: members}}}
            # For the commands of `kubectl exec`.
            - {name: KEELMQ_OPERATOR, value: /var/lib/keelmq/data}
          ports:
            - {name: keelmq, containerPort: 1414}
            - {name: https, containerPort: 9414}
          # A restart would not shorten the recovery of a large store, so this waits a day.
          startupProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 86400
          livenessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /healthz}
            {{- toYaml .Values.livenessProbe | nindent 12 }}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: https, path: /readyz}
            {{- toYaml .Values.readinessProbe | nindent 12 }}
          lifecycle:
            preStop: {sleep: {seconds: {{ .Values.drainSeconds }}}}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/keelmq}
            - {name: tls, mountPath: /etc/keelmq/tls, readOnly: true}
            - {name: config, mountPath: /etc/keelmq/config, readOnly: true}
      volumes:
        - {{ include "keelmq.tlsVolume" (.Values.tls.memberSecret | default (printf "%s-member" $name)) | indent 10 | trim }}
        - name: config
          projected:
            defaultMode: 288
            sources:
              - configMap: {name: {{ $name }}-config, items: [{key: crl.pem, path: crl.pem}]}
              - {{ if .Values.mqsc.secret }}secret{{ else }}configMap{{ end }}:
                  name: {{ coalesce .Values.mqsc.secret .Values.mqsc.configMap (printf "%s-config" $name) | quote }}
                  items: [{key: config.mqsc, path: config.mqsc}]
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec: {{- include "keelmq.claimSpec" .Values.storage | nindent 8 }}
