# Spark's image with the plug-in. Its build context is spark/target.
ARG SPARK_IMAGE=docker.io/apache/spark:4.3.0
FROM ${SPARK_IMAGE}
COPY shuffled-spark.jar /opt/spark/jars/
