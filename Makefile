PYTHON ?= python3
PIP ?= pip
BIN := .venv/bin
OLDEST := .venv-oldest/bin
PLATFORMS := .venv-platforms/bin

.PHONY: demo test test-unit test-spark test-airflow test-e2e
.PHONY: test-oldest test-versions test-slow test-installed test-platforms test-cluster-python
.PHONY: lint translations install java

demo: install
	$(BIN)/airflow-skew demo

# Each in a process of its own, since Spark and Airflow keep global state. `make -j2` overlaps them.
test: test-spark test-airflow test-unit test-e2e

test-unit test-spark test-airflow test-e2e: install
	$(BIN)/pytest -m "not slow" tests/$(@:test-%=%)

# Airflow 2.11 with Spark 3.5, and the local engine on the oldest pyarrow.
test-oldest: .venv-oldest/installed
	$(OLDEST)/pytest tests/unit/keys/test_local_engine.py
	$(OLDEST)/pytest -m "not slow" tests/airflow --ignore=tests/airflow/test_spark_runners.py

# What runs on a cluster, under Python 3.9. Needs micromamba.
test-cluster-python: install .venv-oldest/installed
	$(BIN)/pytest tests/platforms/test_cluster_python.py

test-versions: test test-oldest

test-slow: install .venv-oldest/installed
	$(BIN)/pytest -m slow tests/spark
	$(BIN)/pytest -m slow tests/airflow
	$(BIN)/pytest -m slow tests/e2e
	$(OLDEST)/pytest -m "not slow" tests/airflow/test_spark_runners.py
	$(OLDEST)/pytest -m "not slow" tests/spark

# Real YARN, HDFS, S3, Kerberos, Trino and table formats. Needs mvn, micromamba and libkrb5-dev.
# The table formats lag Spark's newest release, so they get a process with an older one.
test-platforms: .venv-platforms/installed .venv-oldest/installed
	$(PLATFORMS)/pytest tests/platforms --ignore=tests/platforms/lakehouse
	$(PLATFORMS)/python -m tests.platforms.table_formats -m pytest tests/platforms/lakehouse

# A wheel, and an install from git, each run the demo from outside the checkout.
test-installed: install
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir "$$scratch" . && \
	for package in "$$scratch"/*.whl "git+file://$(CURDIR)"; do \
	  $(PYTHON) -m venv --clear "$$scratch/venv" && \
	  "$$scratch/venv/bin/pip" install --quiet -c constraints/latest.txt "$$package" && \
	  SKEW_COMMAND="$$scratch/venv/bin/airflow-skew" $(BIN)/pytest tests/e2e/test_demo.py || exit 1; \
	done

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

translations: install
	$(BIN)/python -m tests.support.translations

install: .venv/installed

.venv/installed: pyproject.toml constraints/latest.txt | java
	$(PYTHON) -m venv .venv
	. $(BIN)/activate && $(PIP) install --quiet -c constraints/latest.txt -e ".[test,lint]"
	touch $@

.venv-oldest/installed: pyproject.toml constraints/oldest.txt | java
	$(PYTHON) -m venv .venv-oldest
	. $(OLDEST)/activate && $(PIP) install --quiet -c constraints/oldest.txt -e ".[test]"
	touch $@

.venv-platforms/installed: pyproject.toml constraints/platforms.txt | java
	$(PYTHON) -m venv .venv-platforms
	. $(PLATFORMS)/activate && $(PIP) install --quiet -c constraints/platforms.txt -e ".[platforms]"
	touch $@

java:
	@"$${JAVA_HOME:+$$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])' || \
	{ echo "Spark needs Java 17: install openjdk-17-jre-headless (apt) or openjdk@17 (brew)." >&2; exit 1; }
