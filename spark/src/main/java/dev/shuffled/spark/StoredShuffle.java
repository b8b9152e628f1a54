package dev.shuffled.spark;

import org.apache.spark.ShuffleDependency;
import org.apache.spark.shuffle.BaseShuffleHandle;

/** The handle of a shuffle that is kept on shuffled. Any other handle is one of Spark's own. */
final class StoredShuffle<K, V, C> extends BaseShuffleHandle<K, V, C> {
  private static final long serialVersionUID = 1;

  private final String exchange;

  StoredShuffle(int shuffleId, ShuffleDependency<K, V, C> dependency, String exchange) {
    super(shuffleId, dependency);
    this.exchange = exchange;
  }

  String exchange() {
    return exchange;
  }

  int partitions() {
    return dependency().partitioner().numPartitions();
  }
}
