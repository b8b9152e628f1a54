#!/usr/bin/env bash
# Applies these manifests with a new run id, which keeps this launch's records apart from
# any other's. Its arguments, such as --namespace, go to kubectl apply.
set -euo pipefail

overlay=$(mktemp -d)
trap 'rm -rf "$overlay"' EXIT
run=$(date -u +%Y%m%dT%H%M%SZ)-$(od -An -N4 -tx1 /dev/urandom | tr -d ' ')
cp -R "$(dirname "$0")" "$overlay/base"
cat >"$overlay/kustomization.yaml" <<END
resources: [base]
commonAnnotations: { shuffled-run: "$run" }
END
kubectl apply "$@" -k "$overlay"
echo "run id: $run"
