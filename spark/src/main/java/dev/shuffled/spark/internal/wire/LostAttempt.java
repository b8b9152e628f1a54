package dev.shuffled.spark.internal.wire;

import java.io.IOException;

/** A daemon's word that an attempt is missing or damaged, so its producer must run again. */
public final class LostAttempt extends IOException {
  private static final long serialVersionUID = 1;

  private final long producer;
  private final int code;

  LostAttempt(Daemon daemon, Messages.Outcome outcome) {
    super(daemon + " says: " + outcome.message());
    producer = outcome.producer();
    code = outcome.code();
  }

  public long producer() {
    return producer;
  }

  public boolean isDamaged() {
    return code == Refusal.DAMAGED;
  }
}
