/**
 * A blocking client of stored exchanges, as docs/protocol-stored.md describes them. It knows nothing of Spark, and is public only so that
 * the plug-in can use it: any release may change it.
 *
 * <p>A {@link dev.shuffled.spark.internal.wire.Client} is safe for concurrent use. A writer or a reader belongs to one thread.
 */
package dev.shuffled.spark.internal.wire;
