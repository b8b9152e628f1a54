package dev.shuffled.spark;

import java.io.IOException;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.TaskContext;
import org.apache.spark.scheduler.MapStatus;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.shuffle.ShuffleWriter;
import org.apache.spark.shuffle.checksum.RowBasedChecksum;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.util.collection.ExternalSorter;
import scala.Option;
import scala.Product2;
import scala.collection.Iterator;

/** Writes one attempt of a map task: it groups the rows by partition, and serializes them into segments. */
final class MapWriter<K, V, C> extends ShuffleWriter<K, V> {
  private final ShuffleDependency<K, V, C> dependency;
  private final TaskContext task;
  private final SegmentWriter segments;
  private MapStatus status;

  MapWriter(Settings settings, StoredShuffle<K, V, C> shuffle, TaskContext task, ShuffleWriteMetricsReporter metrics) {
    this.task = task;
    dependency = shuffle.dependency();
    segments = new SegmentWriter(settings, shuffle, task, metrics);
  }

  /** Reports whether each row is serialized before the next is asked for. Otherwise the writer holds on to rows. */
  static boolean serializesAtOnce(ShuffleDependency<?, ?, ?> dependency) {
    return dependency.serializer().supportsRelocationOfSerializedObjects() && !dependency.mapSideCombine();
  }

  @Override
  public void write(Iterator<Product2<K, V>> rows) throws IOException {
    try (segments) {
      if (serializesAtOnce(dependency)) {
        writeBuffered(rows);
      } else {
        writeSorted(rows);
      }
      BlockManagerId location = segments.commit();
      long checksum = RowBasedChecksum.getAggregatedChecksumValue(dependency.rowBasedChecksums());
      status = MapStatus.apply(location, segments.partitionBytes(), task.taskAttemptId(), checksum);
    }
  }

  /** For rows whose bytes mean the same anywhere in a stream, as in SQL and with Kryo. They never touch the executor's disk. */
  private void writeBuffered(Iterator<Product2<K, V>> rows) throws IOException {
    RowBasedChecksum[] checksums = dependency.rowBasedChecksums();
    try (PartitionBuffers buffers = new PartitionBuffers(task.taskMemoryManager(), dependency.serializer().newInstance(), segments)) {
      while (rows.hasNext()) {
        Product2<K, V> row = rows.next();
        int partition = dependency.partitioner().getPartition(row._1());
        buffers.add(partition, row._1(), row._2());
        if (checksums.length > 0) {
          checksums[partition].update(row._1(), row._2());
        }
      }
      buffers.flush();
    }
  }

  /** For any other rows. Spark's sorter combines and groups them, and spills if it must. */
  private void writeSorted(Iterator<Product2<K, V>> rows) throws IOException {
    ExternalSorter<K, V, C> sorter = new ExternalSorter<>(task, dependency.mapSideCombine() ? dependency.aggregator() : Option.empty(),
        Option.apply(dependency.partitioner()), Option.empty(), dependency.serializer(), dependency.rowBasedChecksums());
    try {
      sorter.insertAll(rows);
      var serializer = dependency.serializer().newInstance();
      for (var partitions = sorter.partitionedIterator(); partitions.hasNext();) {
        var partition = partitions.next();
        segments.serialize((Integer) partition._1(), partition._2(), serializer);
      }
      task.taskMetrics().incMemoryBytesSpilled(sorter.memoryBytesSpilled());
      task.taskMetrics().incDiskBytesSpilled(sorter.diskBytesSpilled());
      task.taskMetrics().incPeakExecutionMemory(sorter.peakMemoryUsedBytes());
    } finally {
      sorter.stop();
    }
  }

  @Override
  public Option<MapStatus> stop(boolean success) {
    return Option.apply(success ? status : null);
  }

  @Override
  public long[] getPartitionLengths() {
    return segments.partitionBytes();
  }
}
