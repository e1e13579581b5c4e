# shellcheck shell=bash
# The image, and the steps that need no Kubernetes.
BASE_IMAGE=localhost/keelmq-test-base:1
IMAGE=localhost/keelmq-test:1

# glibc and BusyBox alone. It needs no registry, and shows that the archive brings all else that it needs.
build_base_image() {
    local root library
    root=$(mktemp -d)
    unpack_packages "$root/deb" busybox-static
    install -D "$(find "$root/deb" -type f -path '*/bin/busybox')" "$root/bin/busybox"
    rm -r "$root/deb"
    "$root/bin/busybox" --list | grep -vx busybox | xargs -I{} ln -s busybox "$root/bin/{}"
    for library in $(dpkg --listfiles "libc6:$(dpkg --print-architecture)" | grep -E '/(ld-linux|lib(c|m|dl|pthread|rt)\.so)'); do
        install -D "$library" "$root$library"
    done
    # Newer systems list these under /usr.
    for library in lib lib64; do [[ -e $root/$library ]] || ln -s usr/$library "$root/$library"; done
    install -d -m 1777 "$root/tmp"
    chmod 755 "$root"
    tar -C "$root" --owner=0 --group=0 -c . | docker import - $BASE_IMAGE >/dev/null
    rm -r "$root"
}

need_image() {
    [[ -z ${has_image:-} ]] || return 0
    docker image inspect $BASE_IMAGE >/dev/null 2>&1 || build_base_image
    docker build --quiet --tag $IMAGE --build-arg BASE_IMAGE=$BASE_IMAGE --file deploy/Dockerfile "$DIST/keelmq" >/dev/null
    has_image=1
}

step_archive() {
    local archive name
    archive=$(echo "$DIST/keelmq-$("$DIST/keelmq/bin/keelmq" --version | cut -d' ' -f2)"-*.tar.gz)
    (cd "$DIST" && sha256sum --check "$archive.sha256")
    docker run --rm --interactive --network none --user 1000 --workdir /tmp $BASE_IMAGE \
        sh -ec 'tar -xzf -; ln -s keelmq-*/bin/keelmq linked; ./linked demo' <"$archive"
    for name in runmqsc dspmq setmqaut dspmqaut; do
        equal "where $name leads" "$(docker run --rm --entrypoint sh $IMAGE -c "realpath \$(which $name)")" /opt/keelmq/bin/keelmq
    done
    equal "the image's user" "$(docker run --rm --read-only --entrypoint id $IMAGE -u)" 10001
    note "archive $(($(stat -c %s "$archive") >> 20)) MiB, image $(($(docker image inspect --format '{{.Size}}' $IMAGE) >> 20)) MiB"
}

compose() {
    env COMPOSE_PROJECT_NAME=keelmq-test-$$ KEELMQ_IMAGE=$IMAGE KEELMQ_{,HTTP_}PORT_{A,B,C}= scripts/compose.sh "$@"
}
compose_status() { compose exec -T mq-a keelmq status --json; }
compose_is_whole() { compose_status | jq -e '.awaiting == null and ([.members[] | select(.in_sync)] | length == 3)'; }
container_says() { docker logs "$1" 2>&1 | grep "$2"; }

step_compose() {
    local workload=keelmq-test-$$-workload member active container
    # shellcheck disable=SC2064 # The name is local.
    trap "compose logs --no-color >'$OUT/members.log'; docker rm --force $workload; compose down --volumes" EXIT
    compose up --detach
    wait_for 60 "three members" compose_is_whole
    for member in a b c; do compose exec -T mq-$member find /etc /var -name '*.key' -exec sha256sum {} +; done >"$OUT/keys"
    equal "the number of keys that members see, and of different ones" "$(wc -l <"$OUT/keys") $(sort -u "$OUT/keys" | wc -l)" "3 3"
    echo 'DEFINE QLOCAL(RESTING)' | compose run --rm -T cli mqsc
    seq 1000 | compose run --rm -T cli put RESTING

    compose run --detach --name "$workload" cli drill --watch 1h --max-gap 10s --json --report /tmp/drill.html
    wait_for 60 "the workload" container_says "$workload" Watching
    active=$(compose_status | jq -r '.members[] | select(.role == "active").name')
    container=$(compose ps --quiet "mq-$active")
    docker kill "$container"
    wait_for 60 "a takeover" container_says "$workload" "took over"
    docker start "$container"
    wait_for 60 "three members" compose_is_whole
    docker stop --time 90 "$workload"
    docker logs "$workload" >"$OUT/report" 2>"$OUT/workload.log"
    cat "$OUT/report" >>"$OUT/workload.log"
    judge workload

    # The keys and the messages outlive the containers, and a client on the host needs only one published port.
    docker cp "$workload:/etc/keelmq" "$OUT/admin"
    docker rm "$workload"
    compose down
    compose up --detach
    wait_for 60 "three members" compose_is_whole
    "$DIST/keelmq/bin/keelmq" get RESTING --client-config "$OUT/admin/client.toml" --conn "$(compose port mq-b 1414)" |
        cmp - <(seq 1000)
    need_packages curl
    curl --silent --show-error --fail --noproxy '*' --cacert "$OUT/admin/ca.crt" --cert "$OUT/admin/tls.crt" \
        --key "$OUT/admin/tls.key" "https://$(compose port mq-b 9414)/" | grep -i '<title>'
}
