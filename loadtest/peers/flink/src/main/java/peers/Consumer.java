package peers;

import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.IntStream;
import org.HdrHistogram.Recorder;
import org.apache.flink.runtime.io.network.partition.consumer.InputGate;
import org.apache.flink.runtime.io.network.partition.consumer.RemoteInputChannel;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/** Checks and counts every record. The static methods report on all consumers, from any thread. */
final class Consumer extends AbstractStreamOperator<Long>
    implements OneInputStreamOperator<Event, Long> {
  /** Positions in counts, which is padded so that two consumers share no cache line. */
  static final int RECEIVED = 16, REORDERED = 17, CORRUPTED = 18;

  /** Latencies in nanoseconds, under paced load. */
  static final Recorder LATENCIES = new Recorder(60_000_000_000L, 3);

  private static final List<Consumer> ALL = new CopyOnWriteArrayList<>();

  private final AtomicLongArray counts = new AtomicLongArray(36);

  /** For each producer, the lowest sequence number that is still in order. */
  private final long[] expected = new long[Workload.TASKS];

  @Override
  public void open() throws Exception {
    super.open();
    ALL.add(this);
  }

  /** There is no keyed state to select, so Flink need not hash each key a second time. */
  @Override
  @SuppressWarnings("rawtypes")
  public void setKeyContextElement1(StreamRecord element) {}

  @Override
  public void processElement(StreamRecord<Event> element) {
    Event event = element.getValue();
    if (Workload.PACED) {
      recordLatency(Run.current, event.sequence);
    }
    int producer = (int) event.sequence & (Workload.TASKS - 1);
    if (event.key != Workload.keyOf(event.sequence)) {
      count(CORRUPTED);
    } else if (event.sequence < expected[producer]) {
      count(REORDERED);
    } else {
      expected[producer] = event.sequence + 1;
    }
    count(RECEIVED);
  }

  private static void recordLatency(Run run, long sequence) {
    long due = run.dueNanos(sequence);
    if (due - run.measureFromNanos >= 0) {
      LATENCIES.recordValue(System.nanoTime() - due);
    }
  }

  private void count(int position) {
    counts.setRelease(position, counts.getPlain(position) + 1);
  }

  /** Returns one of the counts, summed since the job began. */
  static long total(int position) {
    return ALL.stream().mapToLong(consumer -> consumer.counts.get(position)).sum();
  }

  static boolean allOpen() {
    return ALL.size() == Workload.TASKS;
  }

  /** Returns how many input channels read from Netty, rather than from a local subpartition. */
  static long remoteChannels() {
    return ALL.stream()
        .flatMap(c -> Arrays.stream(c.getContainingTask().getEnvironment().getAllInputGates()))
        .mapToLong(Consumer::remoteChannels)
        .sum();
  }

  private static long remoteChannels(InputGate gate) {
    return IntStream.range(0, gate.getNumberOfInputChannels())
        .filter(i -> gate.getChannel(i) instanceof RemoteInputChannel)
        .count();
  }
}
