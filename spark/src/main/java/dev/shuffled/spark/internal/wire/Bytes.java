package dev.shuffled.spark.internal.wire;

import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/** A growing array, with the protocol's encodings. Unlike ByteArrayOutputStream, it takes no lock and shows its array. */
public final class Bytes extends OutputStream {
  private static final int MIN_CAPACITY = 128;
  private static final int MAX_CAPACITY = Integer.MAX_VALUE - 8;

  private byte[] array = new byte[0];
  private int size;

  /** Returns the array itself, which is valid until the next write. */
  public byte[] array() {
    return array;
  }

  public int size() {
    return size;
  }

  /** Returns a little-endian view of what has been written. */
  public ByteBuffer view() {
    return ByteBuffer.wrap(array, 0, size).order(ByteOrder.LITTLE_ENDIAN);
  }

  /** Empties it, and keeps the array. */
  public void clear() {
    size = 0;
  }

  @Override
  public void write(int b) {
    reserve(1);
    array[size++] = (byte) b;
  }

  @Override
  public void write(byte[] from, int offset, int length) {
    reserve(length);
    System.arraycopy(from, offset, array, size, length);
    size += length;
  }

  /** Makes room for so many more bytes. Capacities are powers of two, so that one of them can be filled exactly. */
  private void reserve(int more) {
    if (more > array.length - size) {
      int needed = Math.addExact(size, more);
      long doubled = Math.max(MIN_CAPACITY, Long.highestOneBit(needed - 1L) << 1);
      array = Arrays.copyOf(array, Math.max(needed, (int) Math.min(doubled, MAX_CAPACITY)));
    }
  }

  Bytes u8(int value) {
    return number(value, 1);
  }

  Bytes u16(int value) {
    return number(value, 2);
  }

  Bytes u32(long value) {
    return number(value, 4);
  }

  Bytes u64(long value) {
    return number(value, 8);
  }

  Bytes zeros(int count) {
    write(new byte[count], 0, count);
    return this;
  }

  Bytes varint(int value) {
    int left = value;
    for (; left >= 0x80; left >>>= 7) {
      write(left | 0x80);
    }
    return u8(left);
  }

  Bytes text(String value) {
    byte[] encoded = value.getBytes(StandardCharsets.UTF_8);
    u32(encoded.length).write(encoded, 0, encoded.length);
    return this;
  }

  private Bytes number(long value, int width) {
    for (int i = 0; i < width; i++) {
      write((int) (value >>> 8 * i));
    }
    return this;
  }
}
