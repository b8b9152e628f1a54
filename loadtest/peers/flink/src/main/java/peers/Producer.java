package peers;

import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource.NumberSequenceSplit;
import org.apache.flink.core.io.InputStatus;

/** Emits records during each run and is unavailable in between. */
final class Producer implements SourceReader<Event, NumberSequenceSplit> {
  /** Spreads the cost of a turn of the task's mailbox loop. */
  private static final int RECORDS_PER_POLL = Workload.PACED ? 1 : 64;

  private final int index;
  private final Event event = new Event();
  private CompletableFuture<Run> upcoming = Run.FIRST;
  private Run run;
  private long sent;

  Producer(int index) {
    this.index = index;
    event.filler = new byte[Workload.FILLER_BYTES];
    new Random(index).nextBytes(event.filler);
  }

  @Override
  public void start() {
    if (Workload.PACED) {
      Procfs.removeTimerSlack();
    }
  }

  @Override
  public InputStatus pollNext(ReaderOutput<Event> output) {
    if (run == null && (run = upcoming.getNow(null)) == null) {
      return InputStatus.NOTHING_AVAILABLE;
    }
    long sequence = run.firstSequence + sent * Workload.TASKS + index;
    if (Workload.PACED ? run.dueNanos(sequence) - run.endNanos >= 0 : run.stopped) {
      finishRun();
      return InputStatus.NOTHING_AVAILABLE;
    }
    if (Workload.PACED) {
      // Parking the task thread itself spares each record a hand-over from a timer thread.
      parkUntil(run.dueNanos(sequence));
    }
    for (int i = 0; i < RECORDS_PER_POLL; i++, sequence += Workload.TASKS) {
      event.key = Workload.keyOf(sequence);
      event.sequence = sequence;
      output.collect(event);
    }
    sent += RECORDS_PER_POLL;
    return InputStatus.MORE_AVAILABLE;
  }

  private void finishRun() {
    run.sent.addAndGet(sent);
    run.producing.countDown();
    upcoming = run.next;
    run = null;
    sent = 0;
  }

  static void parkUntil(long nanos) {
    for (long left; (left = nanos - System.nanoTime()) > 0; ) {
      LockSupport.parkNanos(left);
    }
  }

  @Override
  public CompletableFuture<Void> isAvailable() {
    return upcoming.thenApply(started -> null);
  }

  @Override
  public List<NumberSequenceSplit> snapshotState(long checkpoint) {
    return List.of();
  }

  @Override
  public void addSplits(List<NumberSequenceSplit> splits) {}

  @Override
  public void notifyNoMoreSplits() {}

  @Override
  public void close() {}
}
