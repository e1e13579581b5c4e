#!/usr/bin/env bash
# Three RabbitMQ nodes on 127.0.0.1, with their own epmd and cookie.
set -euo pipefail
PEER=rabbit
VERSION=4.2.5
# shellcheck source=scripts/peers/cluster.sh
. "$(dirname "$0")/cluster.sh"
export PATH=$PREFIX/bin:$PATH ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT=14369
# ERL_AFLAGS also reaches the command-line tools and the helper VMs that a node starts.
export ERL_AFLAGS='-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}'
# RabbitMQ binds schedulers to cores and spins by default, which is wrong for nodes that share them.
FLAGS=${RABBIT_FLAGS:-+stbt u +sbwt none +sbwtdcpu none +sbwtdio none}

fetch() {
    conda_install "$PREFIX" "rabbitmq-server=$VERSION" ||
        { say "cannot get RabbitMQ $VERSION from conda-forge: that needs micromamba, mamba or conda"; return 1; }
}

launch() {
    alive epmd || spawn epmd epmd
    [[ -f $RUN/.erlang.cookie ]] || (umask 077 && od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$RUN/.erlang.cookie")
    echo '[].' >"$RUN/plugins"
    cat >"$RUN/$1.conf" <<END
listeners.tcp.1 = 127.0.0.1:$((15700 + $1))
distribution.listener.interface = 127.0.0.1
cluster_formation.peer_discovery_backend = classic_config
cluster_formation.classic_config.nodes.1 = n0@localhost
cluster_formation.classic_config.nodes.2 = n1@localhost
cluster_formation.classic_config.nodes.3 = n2@localhost
vm_memory_high_watermark.absolute = 6GiB
quorum_queue.commands_soft_limit = ${RABBIT_SOFT_LIMIT:-256}
${RABBIT_CONF:-}
END
    # RUNNING_UNDER_SYSTEMD makes the start script exec the VM, so that the pid is the VM's.
    spawn "$1" env HOME="$RUN" RUNNING_UNDER_SYSTEMD=true RABBITMQ_NODENAME="n$1@localhost" \
        RABBITMQ_DIST_PORT=$((25700 + $1)) RABBITMQ_CONFIG_FILE="$RUN/$1.conf" \
        RABBITMQ_MNESIA_BASE="$RUN/$1" RABBITMQ_LOG_BASE="$RUN" RABBITMQ_ENABLED_PLUGINS_FILE="$RUN/plugins" \
        RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="$FLAGS" rabbitmq-server
}

ready() { (: <>"/dev/tcp/127.0.0.1/$((15700 + $1))") 2>/dev/null; }

# Maintenance mode hands over leadership; then a clean stop.
drain() {
    HOME=$RUN rabbitmq-upgrade -q -n "n$1@localhost" drain
    signal "$1" TERM
}

# leader QUEUE: prints the node that leads the queue, once all three have a replica running.
leader() {
    HOME=$RUN rabbitmqctl -s -n n0@localhost list_queues name leader online |
        awk -F '\t' -v queue="$1" '$1 == queue && split($3, online, ",") == 3 { sub(/@.*/, "", $2); print $2 }'
}

if [[ ${1:-} == leader ]]; then "$@"; else main "$@"; fi
