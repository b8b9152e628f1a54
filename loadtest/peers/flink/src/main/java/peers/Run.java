package peers;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicLong;

/**
 * One burst of load on the long-lived job. Runs form a chain that every producer follows, so a
 * producer idles between two runs and misses none.
 */
final class Run {
  static final CompletableFuture<Run> FIRST = new CompletableFuture<>();

  /** The latest run. It changes only while no record is in flight. */
  static volatile Run current;

  final CompletableFuture<Run> next = new CompletableFuture<>();
  final long startNanos = System.nanoTime();
  final long measureFromNanos;
  final long endNanos;
  private final long spacingNanos;

  /** Each producer adds its total to sent and then counts down. */
  final CountDownLatch producing = new CountDownLatch(Workload.TASKS);

  final AtomicLong sent = new AtomicLong();

  /** Sequence numbers rise across runs, and this run's begin here. */
  final long firstSequence;

  volatile boolean stopped;

  private Run(long firstSequence, long warmupNanos, long durationNanos, long spacingNanos) {
    this.firstSequence = firstSequence;
    this.spacingNanos = spacingNanos;
    measureFromNanos = startNanos + warmupNanos;
    endNanos = measureFromNanos + durationNanos;
  }

  /** Wakes the producers for a new run. The previous run must have drained. */
  static Run start(long warmupNanos, long durationNanos, long spacingNanos) {
    Run previous = current;
    long first =
        previous == null ? 0 : previous.firstSequence + previous.sent.get() * Workload.TASKS;
    Run run = new Run(first, warmupNanos, durationNanos, spacingNanos);
    current = run;
    (previous == null ? FIRST : previous.next).complete(run);
    return run;
  }

  /** Returns the intended send time of a record under paced load. */
  long dueNanos(long sequence) {
    return startNanos + (sequence - firstSequence) * spacingNanos;
  }
}
