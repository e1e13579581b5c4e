#!/usr/bin/env bash
# Lints the Helm chart with each example, and checks that it refuses bad values. Needs no cluster.
set -euo pipefail
cd "$(dirname "$0")/.."
. scripts/common.sh
need_program helm kubernetes-helm=4

chart=deploy/helm/keelmq
kubernetes=(--kube-version 1.34.0)
render() { helm template qm1 $chart "${kubernetes[@]}" "$@"; }

for values in "$chart/values.yaml" deploy/helm/examples/*.yaml; do
    # Reading a CA's Secret takes a cluster.
    arguments=(--values "$values" --set tls.caSecret=)
    helm lint --strict --quiet $chart "${kubernetes[@]}" "${arguments[@]}"
    rendered=$(render "${arguments[@]}")
    if grep -E '^kind: .*Role' <<<"$rendered"; then die "with $values the chart asks for rights in the Kubernetes API"; fi
done

while read -r setting message; do
    fails_with "$message" render --set "$setting"
done <<'END'
members=4 members
replicas=5 replicas
queueManager=QM-1 queueManager
fullnameOverride=1qm start with a letter
preferredMember=3 less than members
mqsc.script=a,mqsc.secret=b only one of
tls.memberSecret=a or neither
tls.memberSecret=a,tls.administratorSecret=b,tls.hosts={c} has no effect
tls.caSecret=a cannot read the Secret
tls.clients={a,A} would share
cluster.repositories[0].queueManager=A,cluster.repositories[0].address=a needs a cluster.name
console.exposed=true networkPolicy.monitors
monitoring.serviceMonitor.enabled=true networkPolicy.monitors
deadLetterHandler.enabled=true rules table
archiver.enabled=true archiver.queue
archiver.enabled=true,archiver.queue=A,tls.memberSecret=a,tls.administratorSecret=b archiver.secret
triggerMonitor.enabled=true,triggerMonitor.image=a triggerMonitor.allow
END

version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
grep -qxF "appVersion: $version" $chart/Chart.yaml || die "the chart's appVersion is not $version"
grep -qF "keelmq:$version}" deploy/compose.yaml || die "the image in deploy/compose.yaml is not keelmq:$version"
