"""The names of the Spark settings that say what Airflow task ran an application or a query."""

TAG_PREFIX = "spark.airflow."
DAG_TAG = f"{TAG_PREFIX}dag_id"
TASK_TAG = f"{TAG_PREFIX}task_id"
RUN_TAG = f"{TAG_PREFIX}run_id"
MAP_INDEX_TAG = f"{TAG_PREFIX}map_index"
TRY_NUMBER_TAG = f"{TAG_PREFIX}try_number"
DIGEST_TAG = f"{TAG_PREFIX}digest"  # of the first three, which Spark may redact
OWNER_TAG = f"{TAG_PREFIX}owner"
LOGICAL_DATE_TAG = f"{TAG_PREFIX}logical_date"
