package dev.shuffled.spark.internal.wire;

import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.net.ProtocolException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.zip.CRC32;

/** One frame that has passed its checks. The payload is a view, valid until its {@link Reader} reads the next. */
record Frame(int type, ByteBuffer payload) {
  static final int WELCOME = 2;
  static final int CLOSE = 3;
  static final int HEARTBEAT = 4;
  static final int BATCH = 9;
  static final int CONFIRMED = 10;
  static final int DATA = 15;
  static final int STRICT_HELLO = 18;
  static final int READ = 43;
  static final int OUTCOME = 44;
  static final int CHECK = 46;

  static final int HEADER_BYTES = 12;
  /** Well above the largest block that this client's batches can make. */
  static final int MAX_PAYLOAD_BYTES = 1 << 20;

  private static final int HAS_CHECKSUM = 1;

  /** Returns room for a header. Append the payload, and then {@link #seal} it. */
  static Bytes begin() {
    return new Bytes().zeros(HEADER_BYTES);
  }

  /** Fills in the header. */
  static Bytes seal(int type, Bytes frame) {
    int length = frame.size() - HEADER_BYTES;
    ByteBuffer header = frame.view().put((byte) type).put((byte) HAS_CHECKSUM).putInt(length);
    header.putInt(crc(frame.array(), HEADER_BYTES, length));
    header.putShort(headerCheck(frame.array()));
    return frame;
  }

  private static short headerCheck(byte[] header) {
    return (short) crc(header, 0, HEADER_BYTES - 2);
  }

  private static int crc(byte[] bytes, int offset, int length) {
    CRC32 crc = new CRC32();
    crc.update(bytes, offset, length);
    return (int) crc.getValue();
  }

  /** Reads frames from a stream, into one array that it reuses. */
  static final class Reader {
    private final InputStream in;
    private final ByteBuffer header = ByteBuffer.allocate(HEADER_BYTES).order(ByteOrder.LITTLE_ENDIAN);
    private byte[] payload = new byte[0];

    Reader(InputStream in) {
      this.in = in;
    }

    Frame next() throws IOException {
      fill(header.array(), HEADER_BYTES);
      if (header.getShort(10) != headerCheck(header.array())) {
        throw new ProtocolException("a frame's header fails its check: the link or a file is damaged, or this is not shuffled's data port");
      }
      int length = header.getInt(2);
      if (length < 0 || length > MAX_PAYLOAD_BYTES) {
        throw new ProtocolException("a frame has " + Integer.toUnsignedString(length) + " bytes, limit " + MAX_PAYLOAD_BYTES);
      }
      if (length > payload.length) {
        payload = new byte[Math.max(length, 2 * payload.length)];
      }
      fill(payload, length);
      // Every frame that a daemon sends this client has a checksum, so the flag is not taken at its word.
      if (header.getInt(6) != crc(payload, 0, length)) {
        throw new ProtocolException("a frame fails its checksum");
      }
      return new Frame(header.get(0) & 0xff, ByteBuffer.wrap(payload, 0, length).order(ByteOrder.LITTLE_ENDIAN));
    }

    private void fill(byte[] into, int length) throws IOException {
      if (in.readNBytes(into, 0, length) < length) {
        throw new EOFException("the daemon hung up");
      }
    }
  }
}
