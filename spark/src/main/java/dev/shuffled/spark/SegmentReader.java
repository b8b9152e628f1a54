package dev.shuffled.spark;

import dev.shuffled.spark.internal.wire.AttemptReader;
import dev.shuffled.spark.internal.wire.Bytes;
import dev.shuffled.spark.internal.wire.Daemon;
import dev.shuffled.spark.internal.wire.LostAttempt;
import dev.shuffled.spark.internal.wire.Refusal;
import dev.shuffled.spark.internal.wire.StoredRecord;
import dev.shuffled.spark.internal.wire.Unreachable;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.shuffle.FetchFailedException;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.storage.ShuffleBlockId;
import scala.jdk.javaapi.CollectionConverters;

/** Fetches the {@linkplain SegmentWriter segments} of the map attempts that Spark names, from one daemon after another. */
final class SegmentReader implements AutoCloseable {
  /** The maps and partitions to read. Neither end is included. */
  record Range(int startMap, int endMap, int startPartition, int endPartition) {}

  /** What one daemon has of the range: the index of each map by its attempt's name, and how many of Spark's blocks that makes. */
  private record Share(Daemon daemon, Map<Long, Integer> mapIndexes, int blocks) {}

  private final SparkEnv env = SparkEnv.get();
  private final Settings settings;
  private final StoredShuffle<?, ?, ?> shuffle;
  private final Range range;
  private final TaskContext task;
  private final ShuffleReadMetricsReporter metrics;
  private final List<Share> shares = new ArrayList<>();
  /** The first pieces of long segments, by partition. */
  private final Map<Integer, Bytes> unfinished = new HashMap<>();
  private Share share;
  private AttemptReader reader;
  private long waitedNanos;

  SegmentReader(Settings settings, StoredShuffle<?, ?, ?> shuffle, Range range, TaskContext task, ShuffleReadMetricsReporter metrics) {
    this.settings = settings;
    this.shuffle = shuffle;
    this.range = range;
    this.task = task;
    this.metrics = metrics;
    var located = env.mapOutputTracker()
        .getMapSizesByExecutorId(shuffle.shuffleId(), range.startMap, range.endMap, range.startPartition, range.endPartition);
    CollectionConverters.asJava(located).forEachRemaining(at -> {
      Map<Long, Integer> mapIndexes = new LinkedHashMap<>();
      CollectionConverters.asJava(at._2()).forEach(block -> mapIndexes.put(((ShuffleBlockId) block._1()).mapId(), (Integer) block._3()));
      shares.add(new Share(Locations.daemon(at._1()), mapIndexes, at._2().size()));
    });
    Collections.rotate(shares, task.partitionId()); // so that tasks do not all begin at one daemon
  }

  /** Returns the next segment's serialized rows, or null after the last. The stream is valid until the next call. */
  InputStream next() throws IOException, FetchFailedException {
    long start = System.nanoTime();
    ByteBuffer segment = null;
    while (segment == null && (reader != null || openNextShare())) {
      StoredRecord piece = fetch();
      if (piece == null) {
        finishShare();
      } else {
        segment = assemble(piece);
      }
    }
    noteWait(System.nanoTime() - start);
    if (segment == null) {
      return null;
    }
    metrics.incRemoteBytesRead(segment.remaining());
    InputStream packed = new ByteArrayInputStream(segment.array(), segment.arrayOffset(), segment.remaining());
    return env.serializerManager().wrapStream(new ShuffleBlockId(shuffle.shuffleId(), 0, range.startPartition), packed);
  }

  private boolean openNextShare() {
    if (shares.isEmpty()) {
      return false;
    }
    share = shares.remove(shares.size() - 1);
    reader = new AttemptReader(settings.client(), share.daemon, shuffle.exchange(), range.startPartition, range.endPartition - 1,
        List.copyOf(share.mapIndexes.keySet()), settings.patience(task));
    return true;
  }

  private void finishShare() throws IOException {
    if (!unfinished.isEmpty()) {
      throw new IOException(share.daemon + " sent only part of a segment, for partitions " + unfinished.keySet());
    }
    metrics.incRemoteBlocksFetched(share.blocks);
    reader.close();
    reader = null;
  }

  /** Returns the segment that the piece completes, if any. */
  private ByteBuffer assemble(StoredRecord piece) {
    boolean isLast = !piece.key().hasRemaining();
    ByteBuffer value = piece.value();
    if (isLast && !unfinished.containsKey(piece.channel())) {
      return value;
    }
    unfinished.computeIfAbsent(piece.channel(), channel -> new Bytes()).write(value.array(), value.arrayOffset(), value.remaining());
    return isLast ? unfinished.remove(piece.channel()).view() : null;
  }

  private StoredRecord fetch() throws IOException, FetchFailedException {
    try {
      return reader.next();
    } catch (LostAttempt e) {
      throw fetchFailed(e.producer(), e.isDamaged() ? Audit.Finding.DAMAGED : Audit.Finding.MISSING, e);
    } catch (Unreachable e) {
      throw fetchFailed(reader.producer(), Audit.Finding.UNAVAILABLE, e);
    } catch (Refusal e) {
      if (e.code() == Refusal.CANCELLED || e.code() == Refusal.DISK_FAILURE) {
        throw fetchFailed(reader.producer(), Audit.Finding.UNAVAILABLE, e);
      }
      throw e; // running maps again would not help
    }
  }

  /** Names no location, since Spark would then drop every output there. The driver has dropped just those that are lost. */
  private FetchFailedException fetchFailed(long producer, Audit.Finding finding, IOException cause) {
    AuditEndpoint.ask(env, new Audit.Report(shuffle.shuffleId(), shuffle.partitions(), producer, finding));
    int mapIndex = share.mapIndexes.get(producer);
    String message = "cannot read map " + mapIndex + " of shuffle " + shuffle.shuffleId() + ": " + cause.getMessage();
    return new FetchFailedException(null, shuffle.shuffleId(), producer, mapIndex, range.startPartition, message, cause);
  }

  /** Spark counts whole milliseconds, and most waits are shorter. */
  private void noteWait(long nanos) {
    long reportedMillis = TimeUnit.NANOSECONDS.toMillis(waitedNanos);
    waitedNanos += nanos;
    metrics.incFetchWaitTime(TimeUnit.NANOSECONDS.toMillis(waitedNanos) - reportedMillis);
  }

  @Override
  public void close() {
    if (reader != null) {
      reader.close();
    }
  }
}
