package dev.shuffled.spark;

import org.apache.spark.SparkConf;
import org.apache.spark.shuffle.api.ShuffleDataIO;
import org.apache.spark.shuffle.api.ShuffleDriverComponents;
import org.apache.spark.shuffle.api.ShuffleExecutorComponents;
import org.apache.spark.shuffle.sort.io.LocalDiskShuffleDataIO;

/** The value of spark.shuffle.sort.io.plugin.class. It tells Spark that shuffles outlive executors, and looks after them on the driver. */
public final class ShuffledDataIO implements ShuffleDataIO {
  private final SparkConf conf;
  private final ShuffleDataIO fallback;

  public ShuffledDataIO(SparkConf conf) {
    this.conf = conf;
    fallback = new LocalDiskShuffleDataIO(conf);
  }

  @Override
  public ShuffleDriverComponents driver() {
    return new Driver(conf, fallback.driver());
  }

  /** Only a shuffle that has fallen back uses these. */
  @Override
  public ShuffleExecutorComponents executor() {
    return fallback.executor();
  }
}
