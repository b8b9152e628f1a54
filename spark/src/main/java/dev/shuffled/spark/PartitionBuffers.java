package dev.shuffled.spark;

import dev.shuffled.spark.internal.wire.Bytes;
import java.io.IOException;
import java.io.OutputStream;
import org.apache.spark.memory.MemoryConsumer;
import org.apache.spark.memory.MemoryMode;
import org.apache.spark.memory.TaskMemoryManager;
import org.apache.spark.serializer.SerializationStream;
import org.apache.spark.serializer.SerializerInstance;

/**
 * Serializes rows straight into a buffer for each partition, and sends a buffer when it holds a segment. The buffers count as the task's
 * execution memory. When that runs short they are all sent early, so there is never a spill to disk.
 */
final class PartitionBuffers extends MemoryConsumer implements AutoCloseable {
  private static final long MAX_BYTES = 64 << 20;
  /** Memory is asked for in these steps. The first is taken without asking, so that a starved task still makes progress. */
  private static final long STEP_BYTES = 1 << 20;

  private final SegmentWriter segments;
  private final Bytes[] buffers;
  private final SerializationStream stream;
  private final Thread owner = Thread.currentThread();
  /** Where the stream's bytes go. It is null between rows. */
  private Bytes target;
  private long heldBytes;

  PartitionBuffers(TaskMemoryManager memory, SerializerInstance serializer, SegmentWriter segments) {
    super(memory, MemoryMode.ON_HEAP);
    this.segments = segments;
    buffers = new Bytes[segments.partitionBytes().length];
    stream = serializer.serializeStream(new OutputStream() {
      @Override
      public void write(int b) {
        target.write(b);
      }

      @Override
      public void write(byte[] from, int offset, int length) {
        target.write(from, offset, length);
      }
    });
  }

  void add(int partition, Object key, Object value) throws IOException {
    if (buffers[partition] == null) {
      buffers[partition] = new Bytes();
    }
    Bytes buffer = buffers[partition];
    int capacity = buffer.array().length;
    target = buffer;
    segments.writeRow(stream, key, value);
    stream.flush();
    target = null;
    heldBytes += buffer.array().length - capacity;
    if (buffer.size() >= SegmentWriter.SEGMENT_BYTES) {
      segments.send(partition, buffer);
    }
    if (heldBytes > getUsed() + STEP_BYTES && !reserve()) {
      flush();
    }
  }

  private boolean reserve() {
    long wanted = heldBytes - getUsed();
    return heldBytes <= MAX_BYTES && acquireMemory(wanted) == wanted;
  }

  /** Sends every buffer, and frees it. */
  void flush() throws IOException {
    for (int partition = 0; partition < buffers.length; partition++) {
      if (buffers[partition] != null) {
        segments.send(partition, buffers[partition]);
        buffers[partition] = null;
      }
    }
    heldBytes = 0;
    freeMemory(getUsed());
  }

  /** An operator that feeds this one can ask for memory while it makes a row. On any other thread, it would be in the middle of one. */
  @Override
  public long spill(long size, MemoryConsumer trigger) throws IOException {
    if (trigger == this || Thread.currentThread() != owner || target != null) {
      return 0;
    }
    long freed = getUsed();
    flush();
    return freed;
  }

  @Override
  public void close() {
    freeMemory(getUsed());
    target = new Bytes(); // for whatever a failed row has left in the stream
    stream.close();
  }
}
