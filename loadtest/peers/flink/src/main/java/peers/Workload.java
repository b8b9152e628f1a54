package peers;

/** The settings of this JVM, as constants for the JIT compiler, and the contents of its records. */
final class Workload {
  /** The number of producers, and of consumers. */
  static final int TASKS = 4;

  /** A key and a sequence number. */
  static final int HEADER_BYTES = 16;

  static final int RECORD_BYTES = Integer.getInteger("size");
  static final int FILLER_BYTES = RECORD_BYTES - HEADER_BYTES;
  static final long DURATION_NANOS = Long.getLong("duration.ns");
  static final long WARMUP_NANOS = Long.getLong("warmup.ns");
  static final long JIT_WARMUP_NANOS = Long.getLong("jit-warmup.ns");

  /** Records per second from all producers together, or 0 for as many as Flink takes. */
  static final int RATE = Integer.getInteger("rate");

  static final boolean PACED = RATE > 0;

  /** The time between the records numbered n and n + 1 under paced load. */
  static final long SPACING_NANOS = PACED ? 1_000_000_000L / RATE : 0;

  private Workload() {}

  /** Returns one of 65,536 uniform keys, the same as Int64Keys in the Go harnesses. */
  static long keyOf(long sequence) {
    long mixed = sequence * 0x9E3779B97F4A7C15L;
    return (((mixed ^ (mixed >>> 32)) * 0xD6E8FEB86659FD93L) >>> 32) & 0xFFFF;
  }
}
