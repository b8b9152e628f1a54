package dev.shuffled.spark.internal.wire;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.time.Duration;
import java.util.function.BooleanSupplier;

/** Decides whether to try again after a failure, and pauses first. */
public final class Patience {
  private static final long FIRST_PAUSE_MILLIS = 5;
  private static final long LONGEST_PAUSE_MILLIS = 500;

  private final Duration limit;
  private final BooleanSupplier abandoned;
  private long pauseMillis;
  private long failingSinceNanos;

  /** Tries for so long after the first failure in a row, unless the work is abandoned first. */
  public Patience(Duration limit, BooleanSupplier abandoned) {
    this.limit = limit;
    this.abandoned = abandoned;
  }

  boolean isAbandoned() {
    return abandoned.getAsBoolean();
  }

  /** Notes progress, so that the next failure is the first again. */
  void reset() {
    pauseMillis = 0;
  }

  /** Returns when it is time to try again. Otherwise it throws the failure, or InterruptedIOException if the work is abandoned. */
  public void pauseOrThrow(IOException failure) throws IOException {
    if (isAbandoned()) {
      throw new InterruptedIOException("the work was abandoned");
    }
    if (pauseMillis == 0) {
      failingSinceNanos = System.nanoTime();
    }
    if (Refusal.isFinal(failure) || System.nanoTime() - failingSinceNanos >= limit.toNanos()) {
      throw failure;
    }
    pauseMillis = Math.min(Math.max(FIRST_PAUSE_MILLIS, 2 * pauseMillis), LONGEST_PAUSE_MILLIS);
    try {
      Thread.sleep(pauseMillis);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException("the work was interrupted");
    }
  }
}
