/**
 * Spark's shuffle on stored exchanges. A shuffle is an exchange, a partition is a channel, and each attempt of a map task is an attempt
 * under its task's id. Spark's own map statuses say which attempts count and which daemon has each, so there is no master.
 *
 * <p>Spark loads the two public classes by name. See docs/spark.md.
 */
package dev.shuffled.spark;
