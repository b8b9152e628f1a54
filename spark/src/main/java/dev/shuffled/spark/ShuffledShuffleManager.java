package dev.shuffled.spark;

import dev.shuffled.spark.internal.wire.Client;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.ShuffleHandle;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.ShuffleWriter;
import org.apache.spark.shuffle.sort.SortShuffleManager;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The value of spark.shuffle.manager. It keeps shuffles on shuffled, and leaves to Spark's own manager those that do not fit.
 *
 * <p>It extends that manager because Spark SQL copies every row for any other. Unregistering is inherited: every executor is told to, so
 * what is on shuffled is deleted by the {@link Driver} alone.
 */
public final class ShuffledShuffleManager extends SortShuffleManager {
  private static final Logger LOG = LoggerFactory.getLogger(ShuffledShuffleManager.class);
  private static final String SQL_ROW = "org.apache.spark.sql.catalyst.InternalRow";

  private final SparkConf conf;
  private final Settings settings;

  public ShuffledShuffleManager(SparkConf conf) {
    super(conf);
    this.conf = conf;
    settings = Settings.of(conf);
  }

  @Override
  public <K, V, C> ShuffleHandle registerShuffle(int shuffleId, ShuffleDependency<K, V, C> dependency) {
    int partitions = dependency.partitioner().numPartitions();
    if (partitions > Client.MAX_CHANNELS) {
      LOG.warn("Shuffle {} has {} partitions, and shuffled's limit is {}. It falls back to Spark's own shuffle, so its maps run again if "
          + "their executor is lost. Use fewer partitions to keep it on shuffled.", shuffleId, partitions, Client.MAX_CHANNELS);
      return super.registerShuffle(shuffleId, dependency);
    }
    if (dependency.valueClassName().equals(SQL_ROW) && !MapWriter.serializesAtOnce(dependency)) { // SQL reuses the object of a row
      LOG.warn("Shuffle {} has SQL rows with a serializer that shuffled cannot use. It falls back to Spark's own shuffle.", shuffleId);
      return super.registerShuffle(shuffleId, dependency);
    }
    dependency.setShuffleMergeAllowed(false); // push-based shuffle would look for local files
    return new StoredShuffle<>(shuffleId, dependency, Driver.exchange(conf, shuffleId));
  }

  @Override
  @SuppressWarnings("unchecked")
  public <K, V> ShuffleWriter<K, V> getWriter(ShuffleHandle handle, long mapId, TaskContext task, ShuffleWriteMetricsReporter metrics) {
    if (handle instanceof StoredShuffle) {
      return new MapWriter<>(settings, (StoredShuffle<K, V, ?>) handle, task, metrics);
    }
    return super.getWriter(handle, mapId, task, metrics);
  }

  @Override
  @SuppressWarnings("unchecked")
  public <K, C> ShuffleReader<K, C> getReader(
      ShuffleHandle handle, int startMap, int endMap, int startPartition, int endPartition, TaskContext task,
      ShuffleReadMetricsReporter metrics) {
    if (handle instanceof StoredShuffle) {
      StoredShuffle<K, Object, C> shuffle = (StoredShuffle<K, Object, C>) handle;
      SegmentReader.Range range = new SegmentReader.Range(startMap, endMap, startPartition, endPartition);
      return new ReduceReader<>(shuffle, new SegmentReader(settings, shuffle, range, task, metrics), task, metrics);
    }
    return super.getReader(handle, startMap, endMap, startPartition, endPartition, task, metrics);
  }
}
