# shellcheck shell=bash
# Steps that install, change, back up and remove a release.

secret() { field "secret/$1" ".data.${2//./\\.}" | base64 --decode; }
secrets() { kubectl get secrets qm-{ca,member,admin} --output 'jsonpath={.items[*].data}' | sha256sum; }

step_install() {
    discard
    deploy qm --wait
    is_whole 3
    helm test qm --logs
    kubectl delete pod qm-test
    fails_with "violates PodSecurity" kubectl run unrestricted --image "$POD_IMAGE" --dry-run=server
    fails_with "Read-only" kubectl exec qm-0 -- touch /tmp/file
    fails_with "No such file" kubectl exec qm-0 -- ls /var/run/secrets/kubernetes.io
    kubectl exec qm-0 -- find /etc/keelmq -type f -exec cat {} + >"$OUT/mounted"
    grep -qF -- "$(secret qm-member tls.key | sed -n 2p)" "$OUT/mounted"
    if grep -qF -- "$(secret qm-ca tls.key | sed -n 2p)" "$OUT/mounted"; then die "a member can read the CA's key"; fi
    seq "$RESTING" | at qm-0 put RESTING
    check_data
}

step_upgrade() {
    local before
    need_release
    before=$(secrets)
    start_workloads
    roll deploy qm --wait --set logFormat=text
    roll helm rollback qm --wait
    # A bad setting takes down one member and no more, and the next upgrade mends it.
    deploy qm --set 'extraArgs={--no-such-flag}'
    wait_for 60 "qm-2 to fail" says qm-2 no-such-flag
    equal "the number of ready pods" "$(field statefulset/qm .status.readyReplicas)" 2
    deploy qm --wait
    finish_workloads
    equal "the digest of the Secrets" "$(secrets)" "$before"
}

step_mqsc() {
    local before
    need_release
    before=$(pod_ids)
    fails_with "line 1" deploy qm --set 'mqsc.script=DEFINE QLOKAL(A)'
    equal "the script" "$(field configmap/qm-config '.data.config\.mqsc')" 'DEFINE QLOCAL(RESTING) REPLACE'
    printf 'DEFINE QLOCAL(RESTING) REPLACE\nDEFINE QLOCAL(ADDED) REPLACE\n' >"$OUT/config.mqsc"
    deploy qm --wait --set-file "mqsc.script=$OUT/config.mqsc"
    refresh_mounts
    wait_for 120 "the new queue" mqsc 'DISPLAY QLOCAL(ADDED)'
    equal "the list of pods" "$(pod_ids)" "$before"
    check_data
}

has_mounted() { [[ $(kubectl exec "$1" -- cat /etc/keelmq/tls/{tls,ca}.crt) == "$(secret qm-member tls.crt; secret qm-member ca.crt)" ]]; }

# Upgrades, and waits until every member has the Secret as it is now.
change_certificates() {
    local pod
    deploy qm "$@"
    refresh_mounts
    for pod in qm-{0,1,2}; do wait_for 120 "the new certificate at $pod" has_mounted "$pod"; done
}

make_ca() {
    "$DIST/keelmq/bin/keelmq" init --qmgr QM1 --out "$OUT/keys"
    kubectl create secret tls "$1" --cert "$OUT/keys/ca/ca.crt" --key "$OUT/keys/ca/ca.key"
}

# Renews every certificate and then changes the CA, with no restart.
step_certificates() {
    local pods before
    need_release
    pods=$(pod_ids) before=$(secret qm-member tls.crt)
    start_workloads
    change_certificates --set tls.renewal=1
    [[ $(secret qm-member tls.crt) != "$before" ]] || die "the certificate was not renewed"

    make_ca next-ca
    secret qm-ca tls.crt >"$OUT/old.crt"
    fails_with "Changing the CA" deploy qm --set tls.caSecret=next-ca
    change_certificates --set tls.renewal=1 --set-file "tls.trustedCAs=$OUT/keys/ca/ca.crt"
    change_certificates --set tls.caSecret=next-ca --set-file "tls.trustedCAs=$OUT/old.crt"
    change_certificates --set tls.caSecret=next-ca
    # Its Secret has only the new CA.
    helm test qm
    at qm-0 switchover
    await_takeover
    finish_workloads
    equal "the list of pods" "$(pod_ids)" "$pods"
    discard
}

add_member() { at qm-0 member add "$1=$1.qm-members.$NAMESPACE.svc.cluster.local:1414" --timeout 3m; }

step_members() {
    need_release
    start_workloads
    fails_with "member add" deploy qm --set members=5
    fails_with "cannot be renamed" deploy qm --set queueManager=QM2
    # As a tool without `lookup` would try it.
    helm template qm "$CHART" --set members=5 --show-only templates/members.yaml >"$OUT/members.yaml"
    fails_with immutable kubectl apply --filename "$OUT/members.yaml"

    kubectl delete configmap qm-members
    deploy qm --set members=5
    add_member qm-3
    add_member qm-4
    wait_for 60 "five members in sync" is_whole 5
    at qm-0 switchover --to qm-4

    fails_with "member remove" deploy qm
    at qm-0 member remove qm-4
    at qm-0 member remove qm-3
    kubectl delete configmap qm-members
    deploy qm --wait
    kubectl delete pvc data-qm-{3,4}
    finish_workloads
}

step_reinstall() {
    local before
    need_release
    before="$(secrets) $(identity qm-0)"
    start_workload inside {} qm:1414 5m
    await_workloads Watching
    helm uninstall qm --wait
    wait_for 120 "the pods to go" has_pods 0
    fails_with "has 3 members" deploy qm --set members=5
    deploy qm --wait
    finish_workloads
    equal "the Secrets' digest and the identity" "$(secrets) $(identity qm-0)" "$before"
}

backups_say() { kubectl logs --selector app.kubernetes.io/component=backup --tail 10 | grep "$1"; }

step_backup() {
    local backup=(--set "backup.enabled=true,backup.keep=2") file
    need_release
    deploy qm --wait --wait-for-jobs "${backup[@]}"
    kubectl create job --from cronjob/qm-backup second
    kubectl wait job/second --for condition=complete --timeout 3m
    # The third is the schedule's own.
    deploy qm "${backup[@]}" --set 'backup.schedule=* * * * *'
    wait_for 180 "an old backup to be deleted" backups_say Deleted
    deploy qm "${backup[@]}"
    file=$(backups_say Wrote | grep -oE 'QM1-[0-9TZ.]*backup' | sort | tail -1)

    fails_with "volumes gone" deploy qm "${backup[@]}" --set "backup.restore=$file"
    helm uninstall qm --wait
    kubectl delete pvc "${MEMBERS[@]}"
    deploy qm --wait --wait-for-jobs "${backup[@]}" --set "backup.restore=$file"
    deploy qm "${backup[@]}"
    await_ready qm-0 True
    add_member qm-1
    add_member qm-2
    at qm-0 delivery release
    await_whole
    check_data
    discard
}

# Five members with the certificates of a company CA. Two renderings are the same, as a tool without `lookup` needs.
step_own_certificates() {
    local name subject keys=$OUT/keys
    local values=(--values deploy/helm/examples/supplied-certificates.yaml
        --set-json 'tls.hosts=[],tls.queueManagerSubject="OU={qmgr},O=Bank"' --set "members=5,mqsc.script=,mqsc.secret=script")
    discard
    mkdir "$keys"
    openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=Company -keyout "$keys/ca.key" -out "$keys/ca.crt"
    for name in member:/O=Bank/OU=QM1/CN=mq admin:/O=Bank/CN=admin; do
        subject=${name#*:} name=${name%%:*}
        openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj "$subject" -CA "$keys/ca.crt" -CAkey "$keys/ca.key" \
            -keyout "$keys/$name.key" -out "$keys/$name.crt" -addext basicConstraints=CA:FALSE \
            -addext "subjectAltName=DNS:qm.$NAMESPACE.svc.cluster.local,DNS:*.qm-members.$NAMESPACE.svc.cluster.local"
        kubectl create secret generic "qm1-$name-tls" --from-file "$keys/ca.crt,tls.crt=$keys/$name.crt,tls.key=$keys/$name.key"
    done
    kubectl create secret generic script --from-literal 'config.mqsc=DEFINE QLOCAL(SUPPLIED)'
    deploy qm --wait "${values[@]}"
    is_whole 5
    helm test qm --logs
    mqsc 'DISPLAY QLOCAL(SUPPLIED)'
    helm template qm "$CHART" "${values[@]}" >"$OUT/rendered.yaml"
    helm template qm "$CHART" "${values[@]}" | cmp - "$OUT/rendered.yaml"
    discard
}

# The production example, apart from what one node cannot give. Its application may use its own queues and no others.
step_application() {
    discard
    deploy qm --wait --values deploy/helm/examples/production.yaml --set spread.nodes=preferred,spread.zones=preferred \
        --set storage.size=2Gi,backup.size=2Gi,resources.requests.cpu=50m
    echo order | at qm-0 put ORDERS.IN
    client orders qm-client-orders "$(outside)" get ORDERS.IN --count 1 --conn mq.test:1414
    collect orders | grep -x order
    mqsc 'DEFINE QLOCAL(PAYROLL)'
    client orders qm-client-orders {} get PAYROLL
    fails_with 2035 collect orders
    discard
}

knows_both() { [[ $(mqsc 'DISPLAY QCLUSTER(ORDERS)' qm1-0 | grep -c 'QUEUE(ORDERS)') == 2 ]]; }
is_sent() { mqsc 'DISPLAY QLOCAL(SYSTEM.CLUSTER.TRANSMIT.QUEUE) CURDEPTH' qm1-0 | grep -F 'CURDEPTH(0)'; }

step_cluster() {
    local number
    discard
    make_ca shop-ca
    for number in 1 2; do
        deploy qm$number --wait --values deploy/helm/examples/cluster.yaml --set queueManager=QM$number
    done
    wait_for 120 "both instances of the queue" knows_both
    seq 1000 | at qm1-0 put ORDERS
    kubectl delete pod "$(pod_of active qm2-0)"
    seq 1001 2000 | at qm1-0 put ORDERS
    await_ready qm2-0 True
    wait_for 60 "the channel to send all" is_sent
    for number in 1 2; do at qm$number-0 get ORDERS >"$OUT/QM$number"; done
    sort --numeric-sort "$OUT"/QM{1,2} | cmp - <(seq 2000)
    (($(sort --numeric-sort "$OUT/QM2" | tail -1) > 1000)) || die "QM2 got nothing after its failover"
    note "QM1 got $(wc -l <"$OUT/QM1") and QM2 $(wc -l <"$OUT/QM2")"
    discard
}
