# shellcheck shell=bash
# Runs the units under a real systemd, installed as docs/deploying.md says.
MACHINE=keelmq-test-$$-systemd
MACHINE_IMAGE=localhost/keelmq-test-machine:1

# A root with no programs, which come from this machine's /usr, and no unit but the journal.
build_machine_image() {
    local root=$OUT/root name
    mkdir -p "$root"/{etc/systemd/system,opt,root,usr,var/tmp,tmp}
    chmod 1777 "$root"/{var/tmp,tmp}
    for name in bin sbin lib lib64; do ln -s usr/$name "$root/$name"; done
    mkdir "$root/run" && ln -s ../run "$root/var/run"
    echo root:x:0:0::/root:/bin/sh >"$root/etc/passwd"
    echo root:x:0: >"$root/etc/group"
    for name in sysinit basic shutdown; do echo '[Unit]' >"$root/etc/systemd/system/$name.target"; done
    printf '[Unit]\nWants=systemd-journald.service\n' >"$root/etc/systemd/system/multi-user.target"
    cp /usr/lib/systemd/system/systemd-journald.{service,socket} "$root/etc/systemd/system/"
    tar -C "$root" --owner=0 --group=0 -c . | docker import - $MACHINE_IMAGE
    rm -r "$root"
}

# It has no network. systemd needs the two capabilities to write to the container's own cgroup, and for each unit's sandbox.
start_machine() {
    docker run --detach --name "$MACHINE" --network none --cap-add SYS_ADMIN --cap-add SYS_PTRACE --security-opt apparmor=unconfined \
        --cgroupns private --env container=docker --tmpfs /run --volume "$DIST:/dist:ro" \
        --volume /usr:/usr:ro --tmpfs /usr/lib/systemd/system --tmpfs /usr/lib/systemd/system-generators \
        $MACHINE_IMAGE sh -ec '
            mount -o remount,bind,rw /sys/fs/cgroup/systemd || mount -o remount,bind,rw /sys/fs/cgroup
            exec /usr/lib/systemd/systemd --unit multi-user.target'
}

on_machine() { docker exec --interactive --workdir /root "$MACHINE" "$@"; }
on_member() { on_machine /opt/keelmq/bin/keelmq "$@" --operator /var/lib/keelmq; }
unit_property() { on_machine systemctl show --value --property "$2" "$1"; }
is_serving() { on_member mqsc <<<'DISPLAY QMGR'; }
is_restarted() { [[ $(unit_property keelmq NRestarts) == 1 ]] && is_serving; }

install_member() {
    on_machine bash -eux <<'END'
mkdir /opt/keelmq-1 && tar -xzf /dist/keelmq-"$(/dist/keelmq/bin/keelmq --version | cut -d' ' -f2)"-*.tar.gz --strip-components 1 -C /opt/keelmq-1
ln -sfn keelmq-1 /opt/keelmq
/opt/keelmq/bin/keelmq init --qmgr QM1 --out keys
install -D -m 644 /opt/keelmq/deploy/systemd/keelmq.sysusers /etc/sysusers.d/keelmq.conf && systemd-sysusers keelmq.conf
install -d -m 750 -g keelmq /etc/keelmq && install -m 640 -g keelmq keys/a/* /etc/keelmq/
cp -r /opt/keelmq/deploy/systemd/keelmq*.service* /etc/systemd/system/
systemctl enable --now keelmq
END
}

# install_companion NAME USER ARGUMENTS
install_companion() {
    on_machine bash -eux -s "keelmq-$1" "$2" "$3" <<'END'
/opt/keelmq/bin/keelmq certificate issue --ca keys/ca --user "$2" --conn localhost:1414 --out "keys/$2"
install -d -m 750 -g "$1" "/etc/$1" && install -m 640 -g "$1" "keys/$2"/* "/etc/$1/"
echo "ARGUMENTS=$3" >"/etc/$1/environment"
END
}

search_on_machine() { on_machine /opt/keelmq/bin/keelmq archive search --database /var/lib/keelmq-archiver/archive.db --json; }
journal_of_monitor() { on_machine journalctl --identifier keelmq --no-pager; }

step_systemd() {
    local unit
    [[ -x /usr/lib/systemd/systemd && -L /lib ]] || skip "it needs this machine's systemd, with a merged /usr"
    build_machine_image
    trap 'on_machine journalctl --no-pager >"$OUT/journal" || docker logs "$MACHINE"; docker rm --force "$MACHINE"' EXIT
    start_machine
    wait_for 60 systemd on_machine systemctl is-active systemd-journald
    install_member
    for unit in keelmq{,-dead-letters,-archiver,-trigger-monitor}.service; do
        equal "what systemd-analyze says of $unit" "$(on_machine systemd-analyze verify --man=no "$unit" 2>&1)" ""
        on_machine systemd-analyze security --offline=yes --threshold=15 "$unit" >"$OUT/$unit.security"
    done
    wait_for 60 "the member" is_serving

    echo 'DEFINE QLOCAL(RESTING)' | on_member mqsc
    seq 1000 | on_member put RESTING
    on_machine systemctl kill --signal KILL keelmq
    wait_for 60 "systemd to start the member again" is_restarted
    on_machine systemctl stop keelmq
    equal "the result of stopping" "$(unit_property keelmq Result)" success
    on_machine systemctl start keelmq
    wait_for 60 "the member" is_serving
    on_member get RESTING | cmp - <(seq 1000)

    example_text script | on_member mqsc
    install_companion dead-letters dead-letters ''
    example_text rules | on_machine install -m 644 /dev/stdin /etc/keelmq-dead-letters/rules
    install_companion archiver archiver 'ORDERS.COPIES --keep 30d'
    install_companion trigger-monitor triggers '--allow /opt/shop/bin'
    bill | on_machine install -D /dev/stdin /opt/shop/bin/bill
    on_machine systemctl enable --now keelmq-{dead-letters,archiver,trigger-monitor}
    check_companions on_member search_on_machine journal_of_monitor
    note "exposure $(tail -1 "$OUT/keelmq.service.security" | grep -oE '[0-9.]+ [A-Z]+')"
}
