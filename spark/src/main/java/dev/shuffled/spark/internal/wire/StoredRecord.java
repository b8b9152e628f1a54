package dev.shuffled.spark.internal.wire;

import java.nio.ByteBuffer;

/** A record that was read. Its key and value are views, valid until the reader is asked for the next. */
public record StoredRecord(long producer, int channel, ByteBuffer key, ByteBuffer value) {}
