# A PySpark job whose executors come and go, with its shuffle on the daemons of ../kubernetes-stored.
# docs/spark.md has the commands.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - driver.yaml
configMapGenerator:
  - name: shuffled-spark
    files: [spark.conf]
images:
  - name: shuffled-spark
    newName: localhost/shuffled-spark # where you have pushed the image; spark.conf names it too
    newTag: dev
