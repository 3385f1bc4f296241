"""Write real logs: `python -m tests.spark.reading.job FOLDER`.

The first application has an executor of its own, since in local mode running tasks report no
metrics. Its hot task waits for the file `go`, and its last job dies of a hot key.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import pyspark
from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from tests.support.spark import LOCAL_CONF, QUICK_JVM, free_port

folder = Path(sys.argv[1])
go = str(folder / "go")


def start(name, **conf):
    settings = {
        "app.name": name,
        "airflow.task_id": name,
        "eventLog.enabled": True,
        "eventLog.dir": str(folder / "logs"),
        "eventLog.rolling.enabled": False,
        "eventLog.compress": True,
        "sql.shuffle.partitions": 60,
        "sql.autoBroadcastJoinThreshold": -1,
        "sql.adaptive.coalescePartitions.enabled": False,
        **conf,
    }
    conf = LOCAL_CONF | {f"spark.{key}": value for key, value in settings.items()}
    return SparkSession.builder.config(map=conf).getOrCreate()


def run(frame):
    frame.write.format("noop").mode("overwrite").save()


def wait_if_hot(key):
    while key == 0 and not os.path.exists(go):
        time.sleep(0.1)
    return key


def skewed():
    # A home of its own, or the worker would write inside the pyspark package.
    (home := folder / "home").mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    scala = next(home.glob("jars/spark-core_*")).name.split("_")[1][:4]
    os.environ.update(SPARK_HOME=str(home), SPARK_SCALA_VERSION=scala)
    spark = start(
        "skewed",
        **{
            "master": "local-cluster[1,2,512]",
            "executor.memory": "512m",
            "executor.extraJavaOptions": QUICK_JVM,
            "executor.heartbeatInterval": "300ms",
            "task.maxFailures": 1,
            "eventLog.rolling.enabled": True,
            "ui.enabled": True,
            "ui.port": free_port(),
        },
    )
    print(spark.sparkContext.uiWebUrl, flush=True)
    events = spark.range(0, 22_000, 1, 2).selectExpr("if(id < 20000, 0, id) AS user_id", "id")
    users = spark.range(0, 22_000, 1, 2).selectExpr("id AS user_id", "-id AS age")
    joined = events.join(users, "user_id", "left")
    waiting = F.udf(wait_if_hot, "long", useArrow=False)
    run(joined.select("id", waiting(F.col("user_id") + 0 * F.col("age"))))
    with suppress(Py4JJavaError):
        texts = F.expr("size(collect_list(repeat(string(id), 10000)))")
        run(events.repartition(8, "user_id").groupBy("user_id").agg(texts))
    spark.stop()


def small(name, tasks=8, **conf):
    spark = start(name, **{"ui.enabled": False, **conf})
    for _ in range(2):
        run(spark.range(0, 1000, 1, tasks))
    spark.stop()


if __name__ == "__main__":
    skewed()
    for codec in ("lz4", "snappy", "lzf"):
        small(codec, **{"eventLog.compression.codec": codec})
    megabytes = 2 if pyspark.__version__ >= "4" else 10  # the least that each allows
    rolling = {"eventLog.rolling.enabled": True, "eventLog.rolling.maxFileSize": f"{megabytes}m"}
    small("compacted", tasks=250 * megabytes, **rolling, **{"eventLog.compress": False})
