package dev.shuffled.spark.internal.wire;

/** The first frame of a connection. Whatever a stored exchange does not use is sent as zero. */
final class Hello {
  static final int CHECKSUM = 2;
  static final int RUNS = 16;
  static final int STORED = 256;

  private static final int VERSION = 1;
  private static final int CUSTOM_PARTITIONER = 7;
  private static final int BYTES_KEY = 3;
  private static final int KEY_GROUPS = 32768;

  int features = RUNS | STORED;
  boolean resume;
  boolean cancel;
  long timeoutMillis;
  long graceMillis;
  String exchange;
  String run = "";
  String label = "";
  String token = "";
  long incarnation;

  // A writer's. It declares an open exchange, on which each record names its channel. Without channels, the Hello is a reader's.
  int channels;
  int maxRecordBytes;
  long next;
  long sent;
  long producer;
  int windowBytes;
  long leaseMillis;
  boolean wantsSizes;
  boolean unsynced;

  Bytes encode() {
    boolean writer = channels > 0;
    Bytes b = Frame.begin().u16(VERSION).u32(features).u8((writer ? 0 : 1) | (resume ? 2 : 0));
    b.u32(timeoutMillis).u32(graceMillis).text(exchange).text(label).text(token);
    b.u64(incarnation).u16(0).u64(0).u8(0).u64(next).u16(0).u64(0).u64(0).u64(0); // the position
    if (writer) {
      b.u64(sent).u32(0);
      b.u8(CUSTOM_PARTITIONER).u8(BYTES_KEY).u8(0).u16(0).u16(channels).u16(KEY_GROUPS).u32(maxRecordBytes).u32(0); // the declaration
    }
    b.u32(features & (RUNS | STORED)).u8(cancel ? 4 : 0).u64(0).text(run);
    b.u16(0).u64(0).u16(0).u16(0); // nobody met, and no history
    if ((features & STORED) != 0) {
      b.u64(producer).u32(windowBytes).u32(leaseMillis).u8((wantsSizes ? 1 : 0) | (unsynced ? 2 : 0));
    }
    return Frame.seal(Frame.STRICT_HELLO, b);
  }
}
