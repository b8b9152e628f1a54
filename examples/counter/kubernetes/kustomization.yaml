# A daemon, and counters that can be scaled. ../README.md has the commands.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - daemon.yaml
  - counter.yaml
images: # where you have pushed them
  - { name: shuffled, newName: localhost/shuffled, newTag: dev }
  - { name: counter, newName: localhost/counter, newTag: dev }
secretGenerator:
  - name: counter-token
    files: [token] # not in the repository, so that no two installations share one
