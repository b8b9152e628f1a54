#!/usr/bin/env bash
# Checks that a real API server accepts every Kubernetes example in a restricted namespace.
# It starts its own on loopback, and uses no other cluster. No pod runs.
#
# Needs etcd, kube-apiserver, kubectl, openssl and jq on PATH. API_PORT moves the server.
set -euo pipefail
cd "$(dirname "$0")"

fail() { echo "check-manifests: $*" >&2; exit 1; }
for tool in etcd kube-apiserver kubectl openssl jq; do
	command -v "$tool" >/dev/null || fail "$tool is not on PATH"
done

work=$(mktemp -d)
port=${API_PORT:-26443}
servers=()
clean_up() {
	if ((${#servers[@]})); then
		kill -KILL "${servers[@]}" || true
		wait "${servers[@]}" || true
	fi 2>/dev/null
	rm -rf "$work"
}
trap clean_up EXIT

start_api_server() {
	local token
	token=$(openssl rand -hex 16)
	echo "$token,check,check,system:masters" >"$work/users.csv"
	openssl genrsa -out "$work/accounts.key" 2048 2>/dev/null
	(cd "$work" && exec etcd --data-dir etcd --listen-client-urls unix://client:0 --advertise-client-urls unix://client:0 \
		--listen-peer-urls unix://peer:0) >"$work/etcd.log" 2>&1 &
	servers+=($!)
	kube-apiserver --etcd-servers "unix://$work/client:0" --cert-dir "$work/certs" --token-auth-file "$work/users.csv" \
		--bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" --endpoint-reconciler-type none \
		--service-cluster-ip-range 10.96.0.0/24 --service-account-issuer https://localhost \
		--service-account-key-file "$work/accounts.key" --service-account-signing-key-file "$work/accounts.key" \
		>"$work/api.log" 2>&1 &
	servers+=($!)
	kube=(kubectl --kubeconfig /dev/null --cache-dir "$work/cache" --server "https://127.0.0.1:$port"
		--certificate-authority "$work/certs/apiserver.crt" --token "$token" --namespace check)
	for _ in {1..120}; do
		kill -0 "${servers[@]}" 2>/dev/null || break
		"${kube[@]}" get --raw /readyz >/dev/null 2>&1 && return
		sleep 1
	done
	tail -n 5 "$work/etcd.log" "$work/api.log" >&2
	fail "the API server did not start on port $port"
}

# Admission only warns about a Job, so its template is also sent as a Pod. The argument
# is a jq filter for the Pods.
admit_pods() {
	"${kube[@]}" get jobs -o json |
		jq ".items[] | {apiVersion: \"v1\", kind: \"Pod\", metadata: {name: .metadata.name}, spec: .spec.template.spec} | $1" |
		"${kube[@]}" create --dry-run=server -f -
}

# Prints the run id that the pods of both Jobs get.
launch() {
	"${kube[@]}" delete --ignore-not-found -k "$work/manifests" >&2
	"$work/manifests/launch.sh" "${kube[@]:1}" --validate=strict --warnings-as-errors >&2
	"${kube[@]}" get jobs -o json | jq -er '[.items[].spec.template.metadata.annotations["shuffled-run"]] | unique | select(length == 1)[0]'
}

start_api_server
"${kube[@]}" create namespace check
"${kube[@]}" label namespace check pod-security.kubernetes.io/{enforce,warn}=restricted
"${kube[@]}" create serviceaccount default

cp -R kubernetes "$work/manifests"
rm -f "$work/manifests/token"
if "${kube[@]}" kustomize "$work/manifests" >/dev/null 2>&1; then
	fail "the manifests can be applied without making a token"
fi
openssl rand -hex 32 >"$work/manifests/token"
first=$(launch) || fail "the Jobs were not launched with one run id"
second=$(launch) || fail "the Jobs could not be launched again"
[[ $first != "$second" ]] || fail "two launches have the run id $first"
admit_pods .

cp -R kubernetes-stored "$work/stored"
cp "$work/manifests/token" "$work/stored/token"
"${kube[@]}" apply --warnings-as-errors -k "$work/stored" || fail "the daemons for stored exchanges were not accepted as restricted"
"${kube[@]}" apply --warnings-as-errors --validate=strict --dry-run=server -k kubernetes-spark || fail "Spark's driver was not accepted as restricted"
cp -R ../examples/counter/kubernetes "$work/counter"
cp "$work/manifests/token" "$work/counter/token"
"${kube[@]}" apply --warnings-as-errors --validate=strict --dry-run=server -k "$work/counter" || fail "the keyed counter was not accepted as restricted"

refusal=$(admit_pods '.spec.securityContext.runAsUser = 0' 2>&1) || true
[[ $refusal == *'violates PodSecurity "restricted'* ]] || fail "the namespace does not refuse a Pod that runs as root: $refusal"

echo "ok: Kubernetes $("${kube[@]}" get --raw /version | jq -r .gitVersion) accepts the manifests as restricted"
