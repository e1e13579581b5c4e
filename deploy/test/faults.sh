# shellcheck shell=bash
# Steps that break or restart pods under the workloads.

step_delete_active() {
    need_release
    start_workloads
    kubectl delete pod "$(pod_of active)"
    await_takeover
    finish_workloads
}

# 200 MB, which takes several checkpoints.
put_backlog() {
    mqsc 'DEFINE QLOCAL(BACKLOG)' "$1"
    # shellcheck disable=SC2016 # For the pod's shell.
    kubectl exec "$1" -- sh -c 'yes "$(printf %01000d 0)" | head -200000 | timeout 60 keelmq put BACKLOG'
}

delete_backlog() {
    mqsc 'DISPLAY QLOCAL(BACKLOG) CURDEPTH' | grep -F 'CURDEPTH(200000)'
    mqsc 'DELETE QLOCAL(BACKLOG) PURGE'
}

step_rolling_restart() {
    need_release
    put_backlog qm-0
    # Here three members share one disk, with all else on the machine. What has been written so far goes to it first.
    at qm-0 verify
    sync
    # The last pod goes first, so this makes for at least two handovers.
    at qm-0 switchover --to qm-2
    start_workloads 100ms
    roll kubectl rollout restart statefulset/qm
    await_takeover
    finish_workloads
    delete_backlog
}

# What `kubectl drain` does to each pod.
evict() {
    jq --null-input --arg name "$1" '{apiVersion: "policy/v1", kind: "Eviction", metadata: {name: $name}}' |
        kubectl create --raw "/api/v1/namespaces/$NAMESPACE/pods/$1/eviction" --filename -
}

step_evict() {
    local ordinal
    need_release
    start_workloads
    for ordinal in 0 1 2; do
        wait_for 120 "the budget to let qm-$ordinal go" evict qm-$ordinal
        fails_with "disruption budget" evict qm-$(((ordinal + 1) % 3))
    done
    await_ready qm-2 False
    finish_workloads
}

# task POD ARGUMENTS: tells containerd about a member's container, behind Kubernetes' back.
task() {
    local id
    id=$(field "pod/$1" '.status.containerStatuses[0].containerID')
    "$LOCAL" exec ctr tasks "${@:2}" "${id#*//}"
}

# The member comes back at once, at the same address, with a client attached to each pod.
step_kill_active() {
    local pod
    need_node
    need_release
    for pod in qm-{0,1,2}; do start_workload "at-$pod" {} "$pod.qm-members.$NAMESPACE.svc.cluster.local:1414" 10s; done
    await_workloads Watching
    pod=$(pod_of active)
    task "$pod" kill --signal KILL
    kubectl wait "pod/$pod" --for 'jsonpath={.status.containerStatuses[0].restartCount}=1' --timeout 60s
    wait_for 60 "$pod to answer" status "$pod"
    finish_workloads
    for pod in qm-{0,1,2}; do pod_of active "$pod"; done >"$OUT/active"
    equal "the number of members that the pods take for active" "$(sort -u "$OUT/active" | wc -l)" 1
}

step_freeze_active() {
    local pod before
    need_node
    need_release
    start_workloads 20s
    pod=$(pod_of active) before=$(pod_ids)
    task "$pod" pause
    await_takeover
    task "$pod" resume
    finish_workloads
    equal "the list of pods" "$(pod_ids)" "$before"
}

# firewall -I|-D ADDRESS: in the local node's own network namespace.
firewall() {
    "$LOCAL" exec iptables --wait "$1" FORWARD --source "$2" --jump DROP
    "$LOCAL" exec iptables --wait "$1" FORWARD --destination "$2" --jump DROP
}

step_cut_off() {
    local pod address before
    need_node
    need_release
    start_workloads 20s
    pod=$(pod_of active) before=$(restarts)
    address=$(field "pod/$pod" .status.podIP)
    firewall -I "$address"
    await_takeover
    await_ready "$pod" False
    firewall -D "$address"
    finish_workloads
    equal "the number of restarts" "$(restarts)" "$before"
}

# Without the headless Service no member's name resolves, not even its own. One restarts meanwhile, at a new address.
step_lose_names() {
    local pod before
    need_release
    start_workloads
    pod=$(pod_of standby)
    before=$(field "pod/$pod" .status.podIP)
    kubectl delete service qm-members
    kubectl delete pod "$pod"
    wait_for 60 "$pod to start" status "$pod"
    sleep 60
    await_ready "$pod" False
    deploy qm
    finish_workloads
    equal "the number of restarts of $pod" "$(field "pod/$pod" '.status.containerStatuses[0].restartCount')" 0
    note "$pod moved from $before to $(field "pod/$pod" .status.podIP)"
}

# Each lookup of a missing member now holds a thread for many seconds. The others' disks must not wait for those.
step_silent_dns() {
    local active rule=(INPUT --protocol udp --dport 53 --jump DROP)
    need_node
    need_release
    start_workloads
    active=$(pod_of active)
    "$LOCAL" exec iptables --wait -I "${rule[@]}"
    # shellcheck disable=SC2064 # The rule is local.
    trap "$LOCAL exec iptables --wait -D ${rule[*]}" EXIT
    kubectl delete pod "$(pod_of standby)"
    sleep 30
    put_backlog "$active"
    trap - EXIT
    "$LOCAL" exec iptables --wait -D "${rule[@]}"
    finish_workloads
    delete_backlog
}

member_id() { status "$1" | jq -er --arg name "$1" '.members[] | select(.name == $name).id'; }

step_delete_volume() {
    local pod before queue_manager
    need_release
    start_workloads
    queue_manager=$(identity qm-0)
    at qm-0 switchover --to qm-0
    for pod in qm-0 qm-2; do
        before=$(member_id $pod)
        kubectl delete pvc data-$pod --wait=false
        kubectl delete pod $pod
        await_ready $pod True
        await_whole
        [[ $(member_id $pod) != "$before" ]] || die "$pod votes under its old id"
        equal "the identity at $pod" "$(identity $pod)" "$queue_manager"
    done
    finish_workloads
}

scale() {
    kubectl scale statefulset/qm --replicas "$1"
    wait_for 120 "$1 pods" has_pods "$1"
}

step_scale() {
    need_release
    start_workloads 3m
    scale 0
    scale 3
    finish_workloads
    # Further pods are no members, and say so.
    scale 5
    wait_for 120 "qm-4 to refuse" says qm-4 "is not among the members"
    is_whole 3
    scale 3
}

step_delete_all_volumes() {
    local before
    need_release
    before=$(identity qm-0)
    start_workload inside {} qm:1414 3m
    await_workloads Watching
    scale 0
    kubectl delete pvc data-qm-{0,1,2}
    scale 3
    await_whole
    [[ $(identity qm-0) != "$before" ]] || die "empty volumes passed for the old queue manager"
    fails_with 2546 collect inside
    discard
}

put_one() { echo 1 | at qm-0 put DEEP; }

# The test's liveness probe gives up after 15 s, so each trouble lasts longer than that.
step_liveness() {
    local pod
    need_node
    discard
    need_release --set storage.className=small
    mqsc 'DEFINE QLOCAL(DEEP)'
    kubectl exec qm-0 -- sh -c 'seq 500000 | keelmq put DEEP'

    for pod in qm-{0,1,2}; do
        # shellcheck disable=SC2016 # For the pod's shell.
        kubectl exec "$pod" -- sh -c 'cd /var/lib/keelmq; fallocate -l $(($(stat -f -c "%a * %S" .) - (64 << 20))) filler'
    done
    sleep 20
    fails_with 2102 put_one
    for pod in qm-{0,1,2}; do kubectl exec "$pod" -- rm /var/lib/keelmq/filler; done
    wait_for 30 "puts to be accepted" put_one
    equal "the number of restarts with full disks" "$(restarts)" 0

    scale 1
    await_ready qm-0 False
    sleep 15
    status | jq -e .awaiting
    scale 3
    await_whole
    equal "the number of restarts without a majority, and in recovery" "$(restarts)" 0
    check_data
    discard
}
