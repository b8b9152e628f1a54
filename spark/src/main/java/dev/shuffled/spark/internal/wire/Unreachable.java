package dev.shuffled.spark.internal.wire;

import java.io.IOException;

/** A failure of the way to a daemon, as opposed to something that it said. */
public final class Unreachable extends IOException {
  private static final long serialVersionUID = 1;

  private Unreachable(Daemon daemon, IOException cause) {
    super("cannot reach " + daemon + ": " + cause, cause);
  }

  /** Returns the failure in a form that names the daemon. */
  static IOException naming(Daemon daemon, IOException failure) {
    return failure instanceof Refusal || failure instanceof Unreachable ? failure : new Unreachable(daemon, failure);
  }
}
