# shellcheck shell=bash
# Steps for what runs beside a queue manager: its three companions, Prometheus and the console.
COMPANIONS=deploy/helm/examples/companions.yaml

# example_text KEY: a block of the example's values.
example_text() { sed -n "/^  $1: |/,/^[a-z]/{s/^    //p}" $COMPANIONS; }

# The example's triggered program.
bill() { printf '#!/bin/sh\n/opt/keelmq/bin/keelmq get ORDERS.IN | sed "s/^/billed /"\n'; }

prints_lines() { [[ $("${@:3}" | grep -c -- "$2") == "$1" ]]; }

# check_companions KEELMQ SEARCH LOG: functions that run a command as the operator, search the archive, and print the
# trigger monitor's log.
check_companions() {
    printf 'order-%s\n' 1 2 3 | "$1" put ORDERS.IN
    wait_for 120 "the triggered program" prints_lines 3 'billed order-' "$3"
    wait_for 120 "the archiver" prints_lines 3 order- "$2"
    # The monitor makes a dead letter of this, which the handler forwards.
    echo no-trigger | "$1" put SYSTEM.DEFAULT.INITIATION.QUEUE
    wait_for 120 "the dead-letter handler" prints_lines 1 . "$1" browse ORDERS.FAILED --json
}

at_first() { at qm-0 "$@"; }
search_in_pod() { at deployment/qm-archiver archive search --database /archive/archive.db --json; }
log_of_monitor() { kubectl logs deployment/qm-trigger-monitor; }

step_companions() {
    local shop=localhost/keelmq-test-shop:1
    need_node
    discard
    install -D -m 755 <(bill) "$OUT/shop/bill"
    printf 'FROM %s\nCOPY bill /opt/shop/bin/\n' "$IMAGE" >"$OUT/shop/Dockerfile"
    docker build --quiet --tag $shop "$OUT/shop"
    import_image $shop
    deploy qm --wait --values $COMPANIONS --set "triggerMonitor.image=$shop"
    check_companions at_first search_in_pod log_of_monitor

    # The archive outlives its pod, and all three outlast a failover.
    kubectl delete pod --selector app.kubernetes.io/component=archiver
    kubectl delete pod "$(pod_of active)"
    await_whole
    echo order-4 | at qm-0 put ORDERS.IN
    wait_for 120 "the triggered program" prints_lines 4 'billed order-' log_of_monitor
    wait_for 120 "the archiver" prints_lines 4 order- search_in_pod
    discard
}

# fetch SECRET HOST ADDRESS PATH: from the node, with that Secret's certificate.
fetch() {
    local file
    for file in ca.crt tls.crt tls.key; do secret "$1" $file >"$OUT/$file"; done
    "$LOCAL" exec curl --silent --show-error --fail --noproxy '*' --max-time 20 --resolve "$2:9414:$3" \
        --cacert "$OUT/ca.crt" --cert "$OUT/tls.crt" --key "$OUT/tls.key" "https://$2:9414$4"
}

# There is no Prometheus Operator here, so this scrapes as the ServiceMonitor says to.
step_monitoring() {
    local values=(--values deploy/helm/examples/monitoring.yaml) kind endpoint address
    need_node
    need_packages curl
    discard
    for kind in ServiceMonitor PrometheusRule; do
        jq --null-input --arg kind $kind '($kind | ascii_downcase + "s") as $plural | {
            apiVersion: "apiextensions.k8s.io/v1", kind: "CustomResourceDefinition", metadata: {name: "\($plural).monitoring.coreos.com"},
            spec: {group: "monitoring.coreos.com", scope: "Namespaced", names: {kind: $kind, plural: $plural}, versions: [{
                name: "v1", served: true, storage: true, schema: {openAPIV3Schema: {type: "object", "x-kubernetes-preserve-unknown-fields": true}}
            }]}}' | kubectl apply --filename -
    done
    kubectl wait crd --all --for condition=established
    deploy qm --wait "${values[@]}" --set 'console.exposed=true,console.hosts={console.test}'
    field configmap/qm-dashboard '.data.keelmq\.json' | cmp - "$CHART/monitoring/dashboard.json"
    equal "the number of alerts" "$(field prometheusrule/qm .spec | jq '[.groups[].rules[].alert | values] | length')" \
        "$(grep -c -- '- alert:' "$CHART/monitoring/alerts.yaml")"

    fetch qm-admin console.test "$(field service/qm .spec.clusterIP)" / | grep -i '<title>'
    endpoint=$(field servicemonitor/qm '.spec.endpoints[0]')
    # Without a majority too.
    for address in $(kubectl get pods "${MEMBERS[@]}" --output 'jsonpath={.items[*].status.podIP}') alone; do
        if [[ $address == alone ]]; then
            scale 1
            await_ready qm-0 False
            address=$(field endpoints/qm-members '.subsets[0].addresses[0].ip')
        fi
        fetch "$(jq -r .tlsConfig.keySecret.name <<<"$endpoint")" "$(jq -r .tlsConfig.serverName <<<"$endpoint")" \
            "$address" "$(jq -r .path <<<"$endpoint")" | grep '^keelmq_quorum'
    done
    discard
}
