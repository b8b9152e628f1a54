package peers;

import java.io.IOException;
import org.apache.flink.api.common.serialization.SerializerConfig;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeutils.SimpleTypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.api.common.typeutils.TypeSerializerSnapshot;
import org.apache.flink.api.common.typeutils.base.TypeSerializerSingleton;
import org.apache.flink.api.java.typeutils.GenericTypeInfo;
import org.apache.flink.core.memory.DataInputView;
import org.apache.flink.core.memory.DataOutputView;

/**
 * A fixed-length serializer that allocates nothing per record. It leaves the filler in Flink's
 * network buffer, as the other contenders' consumers leave it in theirs.
 */
final class EventSerializer extends TypeSerializerSingleton<Event> {
  static final TypeInformation<Event> TYPE =
      new GenericTypeInfo<>(Event.class) {
        @Override
        public TypeSerializer<Event> createSerializer(SerializerConfig config) {
          return new EventSerializer();
        }
      };

  // Flink's network input asks for a new object per record even when object reuse is on.
  private transient Event decoded;

  @Override
  public void serialize(Event event, DataOutputView out) throws IOException {
    out.writeLong(event.key);
    out.writeLong(event.sequence);
    if (Workload.FILLER_BYTES > 0) {
      out.write(event.filler);
    }
  }

  @Override
  public Event deserialize(DataInputView in) throws IOException {
    if (decoded == null) {
      decoded = new Event();
    }
    return deserialize(decoded, in);
  }

  @Override
  public Event deserialize(Event into, DataInputView in) throws IOException {
    into.key = in.readLong();
    into.sequence = in.readLong();
    if (Workload.FILLER_BYTES > 0) {
      in.skipBytesToRead(Workload.FILLER_BYTES);
    }
    return into;
  }

  @Override
  public Event copy(Event from) {
    return copy(from, new Event());
  }

  @Override
  public Event copy(Event from, Event into) {
    into.key = from.key;
    into.sequence = from.sequence;
    into.filler = from.filler;
    return into;
  }

  @Override
  public void copy(DataInputView in, DataOutputView out) throws IOException {
    out.write(in, getLength());
  }

  @Override
  public int getLength() {
    return Workload.RECORD_BYTES;
  }

  @Override
  public Event createInstance() {
    return new Event();
  }

  @Override
  public boolean isImmutableType() {
    return false;
  }

  @Override
  public EventSerializer duplicate() {
    return new EventSerializer();
  }

  @Override
  public TypeSerializerSnapshot<Event> snapshotConfiguration() {
    return new SimpleTypeSerializerSnapshot<>(EventSerializer::new) {};
  }
}
