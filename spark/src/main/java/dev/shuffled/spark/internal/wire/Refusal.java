package dev.shuffled.spark.internal.wire;

import java.io.IOException;

/** A daemon's Close. */
public final class Refusal extends IOException {
  public static final int FINISHED = 1;
  public static final int MALFORMED = 4;
  public static final int UNSUPPORTED = 7;
  public static final int UNAUTHORIZED = 8;
  public static final int INVALID = 9;
  public static final int PRODUCER_LOST = 15;
  public static final int ALREADY_FINISHED = 17;
  public static final int CANCELLED = 18;
  public static final int DISK_FULL = 26;
  public static final int DISK_FAILURE = 27;
  public static final int MISSING = 28;
  public static final int DAMAGED = 29;

  private static final long serialVersionUID = 1;

  private final int code;
  private final boolean retry;

  Refusal(Daemon from, int code, boolean retry, String message) {
    super(from + " says: " + message);
    this.code = code;
    this.retry = retry;
  }

  public int code() {
    return code;
  }

  /** Reports whether a failure is one that connecting again cannot mend. */
  public static boolean isFinal(IOException failure) {
    return failure instanceof Refusal refusal && !refusal.retry;
  }
}
