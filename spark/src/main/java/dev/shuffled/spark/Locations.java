package dev.shuffled.spark;

import dev.shuffled.spark.internal.wire.Daemon;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.BlockManagerId$;
import scala.Option;

/** A daemon as the location in a map status. It looks like an executor that Spark has never heard of, so no real one's loss affects it. */
final class Locations {
  private static final String PREFIX = "shuffled@";

  private Locations() {}

  static BlockManagerId of(Daemon daemon) {
    return BlockManagerId$.MODULE$.apply(PREFIX + daemon.name(), daemon.host(), daemon.port(), Option.empty());
  }

  static boolean isDaemon(BlockManagerId location) {
    return location.executorId().startsWith(PREFIX);
  }

  static Daemon daemon(BlockManagerId location) {
    return new Daemon(location.executorId().substring(PREFIX.length()), location.host(), location.port());
  }
}
