package dev.shuffled.spark.internal.wire;

import java.nio.ByteBuffer;

/** A Batch frame that is being filled, or awaits its confirmation. */
final class Batch {
  private static final int RECORDS = 0;
  private static final int END = 1;
  private static final int MAX_RECORDS = 16384;
  private static final int BODY_OFFSET = Frame.HEADER_BYTES + 20;
  /** A record's channel and two lengths, at their longest. */
  private static final int RECORD_OVERHEAD_BYTES = 10;
  /** The longest body, if the whole frame is to fit an array of 128 KiB. */
  private static final int MAX_BODY_BYTES = (128 << 10) - BODY_OFFSET;

  static final int MAX_RECORD_BYTES = MAX_BODY_BYTES - RECORD_OVERHEAD_BYTES;

  private final Bytes frame = new Bytes().zeros(BODY_OFFSET);
  private int count;

  int count() {
    return count;
  }

  Bytes frame() {
    return frame;
  }

  boolean hasRoom(int recordBytes) {
    return count < MAX_RECORDS && frame.size() - BODY_OFFSET + recordBytes <= MAX_RECORD_BYTES;
  }

  void add(int channel, byte[] key, byte[] value, int offset, int length) {
    frame.u16(channel).varint(key.length).varint(length).write(key, 0, key.length);
    frame.write(value, offset, length);
    count++;
  }

  /** Finishes the frame. One without records is the End. */
  void seal(long seq, long first) {
    if (count == 0) {
      frame.u64(0);
    }
    ByteBuffer head = frame.view().position(Frame.HEADER_BYTES);
    head.put((byte) (count == 0 ? END : RECORDS)).put((byte) 0).putShort((short) count).putLong(seq).putLong(first);
    Frame.seal(Frame.BATCH, frame);
  }

  /** Empties it for another use. */
  Batch clear() {
    frame.clear();
    frame.zeros(BODY_OFFSET);
    count = 0;
    return this;
  }
}
