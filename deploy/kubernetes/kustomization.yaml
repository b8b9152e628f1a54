# Two producers, each with a daemon as its sidecar, and three consumers.
#
#   openssl rand -hex 32 > deploy/kubernetes/token
#   deploy/kubernetes/launch.sh
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service.yaml
  - producers.yaml
  - consumers.yaml
images:
  - name: shuffled
    newName: localhost/shuffled # where you have pushed the image
    newTag: dev
secretGenerator:
  - name: shuffled-token
    files: [token] # not in the repository, so that no two installations share one
configMapGenerator:
  - name: shuffled-input
    files: [input.txt]
