# The Spark plug-in's targets, for the Makefile above. They need a JDK and Maven.
MAVEN := mvn --batch-mode --no-transfer-progress --file spark/pom.xml
SPARK_VENV := $(CURDIR)/spark/.venv/bin

.PHONY: spark spark-jar spark-demo spark-suite spark-faults spark-compare

spark: build ## Build, lint and test the Spark plug-in (needs a JDK, Maven and openssl)
	$(MAVEN) verify

spark-jar: ## Build spark/target/shuffled-spark.jar
	$(MAVEN) --quiet package -Dmaven.test.skip

spark/.venv/pyspark: spark/requirements.txt
	python3 -m venv spark/.venv
	$(SPARK_VENV)/pip install --quiet --requirement $<
	touch $@

spark/.venv/suites: spark/.venv/pyspark spark/suites/requirements.txt python/requirements-dev.txt
	$(SPARK_VENV)/pip install --quiet --requirement spark/suites/requirements.txt --requirement python/requirements-dev.txt
	touch $@

spark-demo: build spark-jar spark/.venv/pyspark ## Run a PySpark job with its shuffle on shuffled
	PATH="$(SPARK_VENV):$$PATH" spark/submit-local.sh --conf spark.log.level=WARN spark/examples/go_api.py "$$(go env GOROOT)"/api/go1*.txt

spark-suite: build ## Run Spark's own ShuffleSuite on the plug-in
	$(MAVEN) verify --activate-profiles shuffle-suite

spark-faults: build spark-jar spark/.venv/suites ## Run PySpark through killed executors, daemons and drivers (Linux; pytest's flags in ARGS)
	$(SPARK_VENV)/mypy --strict spark/suites spark/examples
	$(SPARK_VENV)/pytest spark/suites $(ARGS)

spark-compare: build spark-jar spark/.venv/suites ## Compare TPC-H and a repartition with stock Spark (flags in ARGS)
	$(MAVEN) --quiet dependency:copy@tpch-queries
	$(SPARK_VENV)/python spark/suites/compare.py $(ARGS)
