# shellcheck shell=bash
# What the Kubernetes steps share: the cluster, a release, and the checked workloads.
CHART=deploy/helm/keelmq
LOCAL=deploy/test/k8s-local.sh
CONTEXT=${KEELMQ_TEST_CONTEXT:-}
NAMESPACE=keelmq-test-$$
MEMBERS=(--selector app.kubernetes.io/component=member)
# Messages that rest on a queue through every step.
RESTING=20000

# Both are bound to one cluster, and to the test's own namespace.
if [[ $CONTEXT ]]; then
    kubectl() { command kubectl --context "$CONTEXT" --namespace $NAMESPACE "$@"; }
    helm() { command helm --kube-context "$CONTEXT" --namespace $NAMESPACE "$@"; }
else
    kubectl() { nice -n 19 $LOCAL exec kubectl --namespace $NAMESPACE "$@"; }
    helm() { nice -n 19 $LOCAL exec helm --namespace $NAMESPACE "$@"; }
fi

import_image() { docker save "$1" | $LOCAL exec ctr images import - >/dev/null; }

need_kubernetes() {
    [[ -z ${POD_IMAGE:-} ]] || return 0
    if [[ $CONTEXT ]]; then
        POD_IMAGE=${KEELMQ_TEST_IMAGE:?name an image, as REPOSITORY:TAG, that the cluster can pull}
        kubectl create namespace $NAMESPACE >/dev/null
        trap 'kubectl delete namespace $NAMESPACE' EXIT
    else
        POD_IMAGE=$IMAGE
        need_image
        $LOCAL install
        $LOCAL up
        trap '$LOCAL down' EXIT
        import_image "$IMAGE"
        kubectl create namespace $NAMESPACE >/dev/null
    fi
    kubectl label namespace $NAMESPACE pod-security.kubernetes.io/enforce=restricted >/dev/null
}

need_node() { [[ -z $CONTEXT ]] || skip "it needs the local node"; }

# deploy RELEASE [HELM ARGUMENTS]: installs or upgrades, with the test's values and any others.
deploy() {
    helm upgrade --install "$1" $CHART --timeout 5m --values deploy/test/values.yaml \
        --set-string "image.repository=${POD_IMAGE%:*},image.tag=${POD_IMAGE##*:}" "${@:2}"
}

# Leaves the namespace empty.
discard() {
    local release
    for release in $(helm list --short); do helm uninstall "$release" --no-hooks; done
    kubectl delete job,pod --all --grace-period=1
    kubectl delete pvc,secret --all
    kubectl delete configmap --selector app.kubernetes.io/name=keelmq
}

clear_up_failure() {
    local pod
    {
        kubectl get pods,pvc,jobs --output wide
        kubectl get events --sort-by .lastTimestamp | tail -40
        for pod in $(kubectl get pods --output name); do kubectl logs "$pod" >"$OUT/${pod#*/}.log" || true; done
        discard
    } >"$OUT/aftermath" 2>&1 || true
}

# at POD ARGUMENTS: a keelmq command in that pod, as the operator.
at() { kubectl exec --stdin "$1" -- keelmq "${@:2}"; }
# mqsc COMMAND [POD]
mqsc() { at "${2:-qm-0}" mqsc <<<"$1"; }
field() { kubectl get "$1" --output "jsonpath={$2}"; }
status() { at "${1:-qm-0}" status --json; }
# pod_of ROLE [POD TO ASK]
pod_of() { status "${2:-}" | jq -er --arg role "$1" 'first(.members[] | select(.role == $role).name)'; }
identity() { status "$1" | jq -er .identity; }
says() { kubectl logs "$1" | grep -- "$2"; }
restarts() { kubectl get pods "${MEMBERS[@]}" --output json | jq '[.items[].status.containerStatuses[].restartCount] | add'; }
pod_ids() { kubectl get pods "${MEMBERS[@]}" --output 'jsonpath={.items[*].metadata.uid}'; }
has_pods() { [[ $(pod_ids | wc -w) == "$1" ]]; }
# await_ready POD True|False
await_ready() { wait_for 180 "the readiness of $1 to be $2" kubectl wait "pod/$1" --for "condition=ready=$2" --timeout 5s; }

# Every pod is ready, and the members are just those pods: one active, and the others standbys in sync.
is_whole() {
    local count=${1:-3}
    [[ $(field statefulset/qm .status.readyReplicas) == "$count" ]] && status | jq -e --argjson count "$count" \
        '[.members[] | select(.in_sync).role] as $roles | (.members | length) == $count
            and ($roles | sort) == ["active"] + [range($count - 1) | "standby"]'
}
await_whole() { wait_for 180 "three members in sync" is_whole 3; }

# Runs a command that must replace every pod, and waits until it has.
roll() {
    local before id
    before=$(pod_ids)
    "$@"
    kubectl rollout status statefulset/qm --timeout 5m
    for id in $(pod_ids); do [[ $before != *$id* ]] || die "a pod was not replaced"; done
}

# A change to a pod makes its kubelet refresh mounted Secrets and ConfigMaps now, rather than within a minute.
refresh_mounts() { kubectl annotate pods --all --overwrite "refreshed=$(date +%s%N)"; }

# need_release [HELM ARGUMENTS]: the release qm, whole and with its resting messages. Steps reuse it.
need_release() {
    if ! kubectl get statefulset/qm >/dev/null 2>&1; then
        deploy qm --wait "$@"
        seq $RESTING | at qm-0 put RESTING
    fi
    await_whole
}

# Every member has the same state, in which the resting messages are all there, once and in order.
check_data() {
    at qm-0 verify
    at qm-0 browse RESTING | cmp - <(seq $RESTING)
}

# client POD SECRET SPEC ARGUMENTS: starts a keelmq command with that Secret's client.toml. SPEC is more JSON for the pod.
client() {
    printf '%s\n' "${@:4}" | jq --raw-input --null-input --arg name "$1" --arg secret "$2" --argjson more "$3" --arg image "$POD_IMAGE" '{
        apiVersion: "v1", kind: "Pod", metadata: {name: $name, labels: {"app.kubernetes.io/name": "orders"}},
        spec: ({
            restartPolicy: "Never",
            securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: "RuntimeDefault"}},
            volumes: [{name: "keys", secret: {secretName: $secret}}],
            containers: [{
                name: "client", image: $image, imagePullPolicy: "IfNotPresent",
                # With two streams, a log may have the lines of one in the middle of a long line of the other.
                command: ["sh", "-c", "exec keelmq \"$@\" 2>&1", "sh"], args: [inputs],
                # A pod that requests nothing runs only when nothing else wants to.
                resources: {requests: {cpu: "50m"}},
                env: [{name: "KEELMQ_CLIENT_CONFIG", value: "/keys/client.toml"}],
                volumeMounts: [{name: "keys", mountPath: "/keys"}],
                securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: ["ALL"]}}
            }]
        } + $more)}' | kubectl create --filename - >&2
}

has_ended() { [[ $(field "pod/$1" .status.phase) =~ Succeeded|Failed ]]; }

# Waits for a client to end, writes its output, deletes it, and fails if it did.
collect() {
    local phase
    wait_for 120 "$1 to end" has_ended "$1"
    phase=$(field "pod/$1" .status.phase)
    kubectl logs "$1"
    kubectl delete pod "$1" >/dev/null
    [[ $phase == Succeeded ]]
}

# The spec of a pod that is as good as outside: it can resolve one name, which leads to the client Service.
outside() {
    jq --null-input --arg address "$(field service/qm .spec.clusterIP)" \
        '{dnsPolicy: "None", dnsConfig: {nameservers: ["127.0.0.1"]}, hostAliases: [{ip: $address, hostnames: ["mq.test"]}]}'
}

# start_workload NAME SPEC ADDRESS LONGEST_STALL
start_workload() {
    client "$1" qm-admin "$2" drill --conn "$3" --max-gap "$4" --watch 1h --json --report /tmp/drill.html
    WORKLOADS+=("$1")
}

await_workloads() {
    local name
    for name in "${WORKLOADS[@]}"; do wait_for 60 "the workload $name to say \"$1\"" says "$name" "$1"; done
}

# start_workloads [LONGEST_STALL]: one inside the cluster and one outside, each given only the Service.
start_workloads() {
    start_workload inside {} qm:1414 "${1:-10s}"
    start_workload outside "$(outside)" mq.test:1414 "${1:-10s}"
    await_workloads Watching
}

await_takeover() { await_workloads "took over"; }

finish_workloads() {
    local name
    await_whole
    for name in "${WORKLOADS[@]}"; do
        if has_ended "$name"; then die "the workload $name ended early: $(kubectl logs "$name" --tail 3)"; fi
        # The container may end before the shell has.
        kubectl exec "$name" -- sh -c 'kill 1' || true
    done
    for name in "${WORKLOADS[@]}"; do collect "$name" >"$OUT/$name.log" || true; done
    judge "${WORKLOADS[@]}"
    check_data
}
