package dev.shuffled.spark;

import dev.shuffled.spark.internal.wire.AttemptWriter;
import dev.shuffled.spark.internal.wire.Bytes;
import java.io.IOException;
import java.io.OutputStream;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.serializer.SerializationStream;
import org.apache.spark.serializer.SerializerInstance;
import org.apache.spark.shuffle.ShuffleWriteMetricsReporter;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.storage.ShuffleBlockId;
import scala.Product2;
import scala.collection.Iterator;
import scala.reflect.ClassTag;

/**
 * Stores a map's segments. A <b>segment</b> is some whole rows of one partition, as a stream of its own: serialized, compressed and
 * encrypted as Spark's settings say. So a reader can take segments in any mix of partitions.
 *
 * <p>A segment is usually one record, with an empty key. A longer one is cut into several, and each but the last has a key of one byte.
 */
final class SegmentWriter implements AutoCloseable {
  /** A segment ends with the row that brings it to this size. It leaves room in one record for that row, and for a codec's framing. */
  static final int SEGMENT_BYTES = 120 << 10;

  private static final int PIECE_BYTES = AttemptWriter.MAX_RECORD_BYTES - 1;
  private static final byte[] LAST = {};
  private static final byte[] MORE = {1};
  private static final ClassTag<Object> ANY = ClassTag.Any();

  private final SparkEnv env = SparkEnv.get();
  private final AttemptWriter attempt;
  private final ShuffleWriteMetricsReporter metrics;
  private final ShuffleBlockId block;
  private final long[] partitionBytes;
  private final Bytes packed = new Bytes();
  private final Bytes serialized = new Bytes();
  private long rows;
  private boolean isEmpty = true;

  SegmentWriter(Settings settings, StoredShuffle<?, ?, ?> shuffle, TaskContext task, ShuffleWriteMetricsReporter metrics) {
    this.metrics = metrics;
    // Not the map's id, which under Spark's old fetch protocol is the same for all its attempts.
    long producer = task.taskAttemptId();
    var daemons = settings.addresses().forMap(shuffle.shuffleId() + task.partitionId(), task.attemptNumber());
    attempt = new AttemptWriter(settings.client(), daemons, shuffle.exchange(), shuffle.partitions(), producer, settings.patience(task));
    block = new ShuffleBlockId(shuffle.shuffleId(), producer, 0);
    partitionBytes = new long[shuffle.partitions()];
  }

  /** Serializes one row of this map, and counts it. */
  void writeRow(SerializationStream stream, Object key, Object value) {
    stream.writeKey(key, ANY);
    stream.writeValue(value, ANY);
    rows++;
  }

  /** Serializes and sends all of one partition's rows. */
  <K, C> void serialize(int partition, Iterator<Product2<K, C>> from, SerializerInstance serializer) throws IOException {
    while (from.hasNext()) {
      try (SerializationStream stream = serializer.serializeStream(serialized)) {
        while (serialized.size() < SEGMENT_BYTES && from.hasNext()) {
          Product2<K, C> row = from.next();
          writeRow(stream, row._1(), row._2());
        }
      }
      send(partition, serialized);
    }
  }

  /** Sends serialized rows as one segment, if there are any, and empties the buffer. */
  void send(int partition, Bytes buffer) throws IOException {
    if (buffer.size() == 0) {
      return;
    }
    long start = System.nanoTime();
    packed.clear();
    try (OutputStream out = env.serializerManager().wrapStream(block, packed)) {
      out.write(buffer.array(), 0, buffer.size());
    }
    buffer.clear();
    for (int at = 0, left = packed.size(); left > 0; at += PIECE_BYTES, left -= PIECE_BYTES) {
      attempt.add(partition, left > PIECE_BYTES ? MORE : LAST, packed.array(), at, Math.min(left, PIECE_BYTES));
    }
    isEmpty = false;
    partitionBytes[partition] += packed.size();
    metrics.incBytesWritten(packed.size());
    metrics.incRecordsWritten(rows);
    rows = 0;
    metrics.incWriteTime(System.nanoTime() - start);
  }

  /** Returns where the map's output is, once it is safe there. A map without rows stores nothing, and nobody will ask for it. */
  BlockManagerId commit() throws IOException {
    if (isEmpty) {
      return env.blockManager().shuffleServerId();
    }
    long start = System.nanoTime();
    BlockManagerId location = Locations.of(attempt.commit());
    metrics.incWriteTime(System.nanoTime() - start);
    return location;
  }

  long[] partitionBytes() {
    return partitionBytes;
  }

  @Override
  public void close() {
    attempt.close();
  }
}
