package dev.shuffled.spark.internal.wire;

import java.net.ProtocolException;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/** The payloads of frames other than Hello and Batch. */
final class Messages {
  /** The most items in one Read. */
  static final int MAX_WANTED = 1024;

  private Messages() {}

  /** One item of a Read. */
  record Wanted(long producer, long incarnation, long skip) {}

  /** The end of the answer to one item. Its code is 0 if there is no fault. */
  record Outcome(long producer, long blocks, int code, String message) {}

  /** A Data frame. */
  record Block(int channel, long producer, long incarnation, List<StoredRecord> records) {}

  static Bytes heartbeat() {
    return Frame.seal(Frame.HEARTBEAT, Frame.begin());
  }

  static Bytes close(int code, boolean retry, String message) {
    return Frame.seal(Frame.CLOSE, Frame.begin().u16(code).u8(retry ? 1 : 0).text(message));
  }

  /** Returns a Read or a Check, by its type. */
  static Bytes request(int type, int first, int last, List<Wanted> wanted) {
    Bytes b = Frame.begin().u16(first).u16(last).u16(wanted.size());
    wanted.forEach(w -> b.u64(w.producer).u64(w.incarnation).u64(w.skip));
    return Frame.seal(type, b);
  }

  /** Returns the batch that the daemon wants next. */
  static long parseWelcome(Frame frame) throws ProtocolException {
    return parse(frame, Frame.WELCOME, p -> {
      p.getInt(); // the features, which were all required
      p.getLong(); // the daemon's id
      return p.getLong();
    });
  }

  /** Returns the number of batches that are confirmed. */
  static long parseConfirmed(Frame frame) throws ProtocolException {
    return parse(frame, Frame.CONFIRMED, ByteBuffer::getLong);
  }

  static Refusal parseClose(Frame frame, Daemon from) throws ProtocolException {
    return parse(frame, Frame.CLOSE, p -> new Refusal(from, p.getShort() & 0xffff, (p.get() & 1) != 0, message(p)));
  }

  static Outcome parseOutcome(Frame frame) throws ProtocolException {
    return parse(frame, Frame.OUTCOME, p -> new Outcome(p.getLong(), p.getLong(), p.getShort() & 0xffff, message(p)));
  }

  static Block parseBlock(Frame frame) throws ProtocolException {
    return parse(frame, Frame.DATA, p -> {
      int channel = p.getInt();
      long count = Integer.toUnsignedLong(p.getInt());
      Block block = new Block(channel, p.getLong(), p.getLong(), new ArrayList<>());
      for (long i = 0; i < count; i++) {
        int keyBytes = varint(p);
        int valueBytes = varint(p);
        block.records.add(new StoredRecord(block.producer, channel, take(p, keyBytes), take(p, valueBytes)));
      }
      return block;
    });
  }

  private static <T> T parse(Frame frame, int type, Function<ByteBuffer, T> fields) throws ProtocolException {
    if (frame.type() != type) {
      throw new ProtocolException("a frame of type " + frame.type() + " arrived where type " + type + " was due");
    }
    try {
      return fields.apply(frame.payload());
    } catch (BufferUnderflowException e) {
      throw new ProtocolException("a frame of type " + type + " is too short for its fields");
    }
  }

  private static String message(ByteBuffer p) {
    return StandardCharsets.UTF_8.decode(take(p, p.getInt())).toString().replaceAll("\\p{Cc}", " ");
  }

  private static int varint(ByteBuffer p) {
    int value = 0;
    for (int shift = 0; shift < 28; shift += 7) {
      byte b = p.get();
      value |= (b & 0x7f) << shift;
      if (b >= 0) {
        return value;
      }
    }
    throw new BufferUnderflowException(); // longer than any payload
  }

  private static ByteBuffer take(ByteBuffer p, int length) {
    if (length < 0 || length > p.remaining()) {
      throw new BufferUnderflowException();
    }
    ByteBuffer taken = p.slice(p.position(), length);
    p.position(p.position() + length);
    return taken;
  }
}
