#!/usr/bin/env bash
# Runs whichever form of Docker Compose is installed, on deploy/compose.yaml.
set -euo pipefail
compose=(docker compose)
docker compose version >/dev/null 2>&1 || compose=(docker-compose)
exec "${compose[@]}" --file "$(dirname "$0")/../deploy/compose.yaml" "$@"
