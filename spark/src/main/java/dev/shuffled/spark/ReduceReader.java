package dev.shuffled.spark;

import java.io.IOException;
import java.io.InputStream;
import java.util.NoSuchElementException;
import org.apache.spark.InterruptibleIterator;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.TaskContext;
import org.apache.spark.serializer.DeserializationStream;
import org.apache.spark.serializer.SerializerInstance;
import org.apache.spark.shuffle.FetchFailedException;
import org.apache.spark.shuffle.ShuffleReadMetricsReporter;
import org.apache.spark.shuffle.ShuffleReader;
import org.apache.spark.shuffle.checksum.RowBasedChecksum;
import org.apache.spark.unsafe.Platform;
import org.apache.spark.util.TaskCompletionListener;
import org.apache.spark.util.collection.ExternalSorter;
import scala.Option;
import scala.Product2;
import scala.collection.AbstractIterator;
import scala.collection.Iterator;

/** Turns segments back into rows, and combines and orders them if the shuffle asks for that. */
final class ReduceReader<K, V, C> implements ShuffleReader<K, C> {
  private final ShuffleDependency<K, V, C> dependency;
  private final SegmentReader segments;
  private final TaskContext task;
  private final ShuffleReadMetricsReporter metrics;
  /** The segment that is being read. Some codecs hold native memory until it is closed. */
  private DeserializationStream open;

  ReduceReader(StoredShuffle<K, V, C> shuffle, SegmentReader segments, TaskContext task, ShuffleReadMetricsReporter metrics) {
    this.dependency = shuffle.dependency();
    this.segments = segments;
    this.task = task;
    this.metrics = metrics;
  }

  @Override
  public Iterator<Product2<K, C>> read() {
    task.addTaskCompletionListener((TaskCompletionListener) done -> finish()); // a task need not read to the end
    Iterator<?> rows = new InterruptibleIterator<>(task, new Rows());
    if (dependency.aggregator().isDefined()) {
      var aggregator = dependency.aggregator().get();
      rows = dependency.mapSideCombine() ? aggregator.combineCombinersByKey(pairs(rows), task)
          : aggregator.combineValuesByKey(pairs(rows), task);
    }
    if (dependency.keyOrdering().isDefined()) {
      ExternalSorter<K, C, C> sorter = new ExternalSorter<>(
          task, Option.empty(), Option.empty(), dependency.keyOrdering(), dependency.serializer(), new RowBasedChecksum[0]);
      rows = sorter.insertAllAndUpdateMetrics(pairs(rows));
    }
    return pairs(rows instanceof InterruptibleIterator ? rows : new InterruptibleIterator<>(task, rows));
  }

  private void finish() {
    if (open != null) {
      open.close();
      open = null;
    }
    segments.close();
    task.taskMetrics().mergeShuffleReadMetrics();
  }

  @SuppressWarnings("unchecked")
  private static <A, B> Iterator<Product2<A, B>> pairs(Iterator<?> rows) {
    return (Iterator<Product2<A, B>>) rows;
  }

  private final class Rows extends AbstractIterator<Object> {
    private final SerializerInstance serializer = dependency.serializer().newInstance();
    /** The rest of a segment, or null after the last. */
    private Iterator<?> rest = Iterator.empty();

    @Override
    public boolean hasNext() {
      while (rest != null && !rest.hasNext()) {
        openNextSegment();
      }
      return rest != null;
    }

    @Override
    public Object next() {
      if (!hasNext()) {
        throw new NoSuchElementException();
      }
      metrics.incRecordsRead(1);
      return rest.next();
    }

    private void openNextSegment() {
      try {
        open = null; // it closed itself at its end
        InputStream segment = segments.next();
        open = segment == null ? null : serializer.deserializeStream(segment);
        rest = open == null ? null : open.asKeyValueIterator();
      } catch (IOException | FetchFailedException e) {
        Platform.throwException(e); // unwrapped, as Scala would
      }
      if (rest == null) {
        finish();
      }
    }
  }
}
