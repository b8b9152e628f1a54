# Three daemons for stored exchanges, each with a volume of its own.
#
#   openssl rand -hex 32 > deploy/kubernetes-stored/token
#   kubectl apply -k deploy/kubernetes-stored
#
# A producer stays with one daemon, and a consumer reads from them all:
#
#   shuffled send --store --addr shuffled-store-$((INDEX % 3)).shuffled-store:7337 ...
#   shuffled recv --addr shuffled-store:7337 ...
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemons.yaml
images:
  - name: shuffled
    newName: localhost/shuffled # where you have pushed the image
    newTag: dev
secretGenerator:
  - name: shuffled-store-token
    files: [token] # not in the repository, so that no two installations share one
generatorOptions:
  disableNameSuffixHash: true # clients mount it by this name
