"""Lists the Go packages that have gained the most API since Go 1.0, from Go's api/go1*.txt.

It is an ordinary PySpark job, with aggregations, a join and a sort, and knows nothing of shuffled.
"""

import sys

from pyspark.sql import SparkSession

QUERY = r"""
WITH features AS (
    SELECT regexp_extract(value, '^pkg ([^ ,]+)', 1) AS package,
           regexp_replace(value, '^pkg [^,]+, ', '') AS feature,
           min(coalesce(try_cast(regexp_extract(file, 'go1\\.(\\d+)', 1) AS int), 0)) AS release
    FROM listing WHERE value LIKE 'pkg %' GROUP BY ALL
), original AS (
    SELECT package, count(*) AS in_go1 FROM features WHERE release = 0 GROUP BY package
), later AS (
    SELECT package, count(*) AS added, concat('1.', max(release)) AS last_in
    FROM features WHERE release > 0 GROUP BY package
)
SELECT package, coalesce(in_go1, 0) AS in_go1, added, last_in
FROM later LEFT JOIN original USING (package) ORDER BY added DESC, package
"""

if __name__ == "__main__":
    with SparkSession.builder.appName("go-api").getOrCreate() as spark:
        spark.read.text(sys.argv[1:]).selectExpr(
            "value", "_metadata.file_name AS file"
        ).createTempView("listing")
        spark.sql(QUERY).show(10, truncate=False)
