{{- $name := include "keelmq.name" . }}
{{- $tls := .Values.tls }}
{{- if or $tls.memberSecret $tls.administratorSecret }}
  {{- if not (and $tls.memberSecret $tls.administratorSecret) }}
    {{- fail "give both tls.memberSecret and tls.administratorSecret, or neither" }}
  {{- end }}
  {{- range list "caSecret" "clients" "hosts" "trustedCAs" }}
    {{- if get $tls . }}{{ fail (printf "tls.%s has no effect on the certificates in tls.memberSecret; remove it" .) }}{{ end }}
  {{- end }}
{{- else }}
  {{- if $tls.queueManagerSubject }}{{ fail "tls.queueManagerSubject is for the certificates in a tls.memberSecret" }}{{ end }}

  {{- /* The CA. No pod mounts it. */}}
  {{- $ca := "" }}
  {{- with (lookup "v1" "Secret" .Release.Namespace ($tls.caSecret | default (printf "%s-ca" $name))).data }}
    {{- $ca = buildCustomCert (get . "tls.crt") (get . "tls.key") }}
  {{- else }}
    {{- if $tls.caSecret }}
      {{- fail (printf "cannot read the Secret %s in namespace %s. Create it first. A tool without `lookup`, such as helm template, needs tls.memberSecret and tls.administratorSecret instead" $tls.caSecret .Release.Namespace) }}
    {{- end }}
    {{- $ca = genCAWithKey (printf "KeelMQ CA of %s" .Values.queueManager) 7300 (genPrivateKey "ecdsa") }}
  {{- end }}
  {{- $trusted := printf "%s\n%s" (trim $ca.Cert) (trim $tls.trustedCAs) | trim | printf "%s\n" }}

  {{- /* Members read a changed Secret at different times, so each must accept both the old signer and the new. */}}
  {{- with (lookup "v1" "Secret" .Release.Namespace (printf "%s-member" $name)).data }}
    {{- $before := get . "ca.crt" | b64dec | nospace }}
    {{- $after := nospace $trusted }}
    {{- if not (and (contains (splitList "-----END" $after | first) $before) (contains (splitList "-----END" $before | first) $after)) }}
      {{- fail (printf "the Secret %s-member is signed by another CA, and members would refuse each other. Restore the Secret of that CA, or see \"Changing the CA\" in docs/kubernetes.md" $name) }}
    {{- end }}
  {{- end }}

  {{- if not $tls.caSecret }}
# Without `lookup` (helm template, Argo CD) each rendering makes a new CA: set tls.memberSecret there.
apiVersion: v1
kind: Secret
metadata: {{- include "keelmq.metadata" (dict "root" . "suffix" "-ca" "keep" true) | nindent 2 }}
type: kubernetes.io/tls
immutable: true
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
  {{- end }}

  {{- $hosts := list (printf "*.%s-members.%s" $name (include "keelmq.domain" .)) "localhost" }}
  {{- $hosts = concat (include "keelmq.serviceHosts" . | splitList ",") $hosts }}
  {{- $addresses := list "127.0.0.1" }}
  {{- range concat $tls.hosts .Values.console.hosts | uniq }}
    {{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $hosts = append $hosts . }}{{ end }}
  {{- end }}
  {{- $wanted := dict "-member" (dict "subject" (printf "qmgr:%s" .Values.queueManager) "hosts" $hosts "addresses" $addresses "keep" true) }}
  {{- $_ := set $wanted "-admin" (dict "subject" $tls.administrator "keep" true) }}
  {{- $users := $tls.clients }}
  {{- range list .Values.deadLetterHandler .Values.archiver .Values.triggerMonitor .Values.monitoring.serviceMonitor }}
    {{- if and .enabled (not .secret) }}{{ $users = append $users .user }}{{ end }}
  {{- end }}
  {{- range uniq $users }}
    {{- $suffix := include "keelmq.clientSuffix" . }}
    {{- if hasKey $wanted $suffix }}{{ fail (printf "two users would share the Secret %s%s" $name $suffix) }}{{ end }}
    {{- $_ := set $wanted $suffix (dict "subject" .) }}
  {{- end }}

  {{- range $suffix, $it := $wanted }}
    {{- $inputs := list $it $ca.Cert $tls.days $tls.renewal | toJson | sha256sum }}
    {{- $old := lookup "v1" "Secret" $.Release.Namespace (printf "%s%s" $name $suffix) }}
    {{- $renewAfter := dig "metadata" "annotations" "keelmq/renew-after" "" $old }}
    {{- $pair := pick ($old.data | default dict) "tls.crt" "tls.key" }}
    {{- if or (ne (dig "metadata" "annotations" "keelmq/inputs" "" $old) $inputs) (ge (dateInZone "2006-01-02T15Z" now "UTC") $renewAfter) }}
      {{- $new := genSignedCertWithKey $it.subject ($it.addresses | default list) ($it.hosts | default list) (int $tls.days) $ca (genPrivateKey "ecdsa") }}
      {{- $pair = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
      {{- $renewAfter = dateInZone "2006-01-02T15Z" (now | dateModify (printf "%dh" (mul $tls.days 16))) "UTC" }}
    {{- end }}
    {{- $annotations := dict "keelmq/inputs" $inputs "keelmq/renew-after" $renewAfter }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "keelmq.metadata" (dict "root" $ "suffix" $suffix "keep" $it.keep "annotations" $annotations) | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $pair | nindent 2 }}
  ca.crt: {{ b64enc $trusted }}
    {{- if not $it.hosts }}
  client.toml: {{ printf "conn = %q\ntls-ca = \"ca.crt\"\ntls-cert = \"tls.crt\"\ntls-key = \"tls.key\"\n" (include "keelmq.address" $) | b64enc }}
    {{- end }}
  {{- end }}
{{- end }}
