package peers;

import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** A consumer in the group, with the new protocol and automatic commits, which reports all that it is given. */
final class Member extends Thread implements ConsumerRebalanceListener {
    private final String broker;
    private final int number;
    private volatile boolean leaving;

    Member(String broker, int number) {
        this.broker = broker;
        this.number = number;
    }

    void leave() {
        leaving = true;
    }

    @Override
    public void run() {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", broker, "group.id", "peers", "group.protocol", "consumer", "auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(List.of(Main.TOPIC), this);
            while (!leaving) {
                for (ConsumerRecord<byte[], byte[]> r : consumer.poll(Duration.ofMillis(10))) {
                    Main.report("record", number, r.partition(), ByteBuffer.wrap(r.value()).getLong());
                }
            }
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        partitions.forEach(p -> Main.report("assigned", number, p.partition(), 0));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        partitions.forEach(p -> Main.report("revoked", number, p.partition(), 0));
    }
}
