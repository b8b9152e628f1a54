package peers;

import java.io.BufferedOutputStream;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Scanner;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Kafka's side of the handover comparison. The driver's journal.go describes its input and output. */
public final class Main {
    static final String TOPIC = "peers";
    private static final int PARTITIONS = Integer.getInteger("partitions");
    private static final int RATE = Integer.getInteger("rate");
    private static final int SIZE = Integer.getInteger("size");
    private static final long START = System.nanoTime();
    private static final PrintStream OUT = new PrintStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out), 4096));

    static synchronized void report(String kind, int member, int partition, long sequence) {
        OUT.print(kind + " " + (System.nanoTime() - START) + " " + member + " " + partition + " " + sequence + "\n");
        if (!kind.equals("record")) {
            OUT.flush();
        }
    }

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, e) -> {
            e.printStackTrace();
            ProcessHandle.current().children().forEach(ProcessHandle::destroyForcibly);
            System.exit(1);
        });
        try (Broker broker = new Broker()) {
            try (Admin admin = Admin.create(Map.of("bootstrap.servers", broker.address))) {
                admin.createTopics(List.of(new NewTopic(TOPIC, PARTITIONS, (short) 1))).all().get();
                awaitLeaders(admin);
            }
            new Thread(() -> produce(broker.address)).start();
            List<Member> members = new ArrayList<>();
            for (Scanner in = new Scanner(System.in); in.hasNext(); ) {
                String command = in.next();
                int number = in.nextInt();
                report(command, number, 0, 0);
                if (command.equals("join")) {
                    members.add(new Member(broker.address, number));
                    members.get(number).start();
                } else {
                    members.get(number).leave();
                }
            }
        }
        System.exit(0);
    }

    /** A producer's first batches can overtake each other while a partition has yet to get its leader. */
    private static void awaitLeaders(Admin admin) throws Exception {
        Map<TopicPartition, OffsetSpec> all = new HashMap<>();
        for (int partition = 0; partition < PARTITIONS; partition++) {
            all.put(new TopicPartition(TOPIC, partition), OffsetSpec.latest());
        }
        while (!admin.listTopics().names().get().contains(TOPIC)) {
            Thread.sleep(10);
        }
        admin.listOffsets(all).all().get();
    }

    private static void produce(String broker) {
        Map<String, Object> settings = Map.of("bootstrap.servers", broker);
        try (var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer())) {
            producer.partitionsFor(TOPIC);
            long first = System.nanoTime();
            for (long sequence = 0; ; sequence++) {
                LockSupport.parkNanos(first + sequence * (1_000_000_000L / RATE) - System.nanoTime());
                byte[] key = ByteBuffer.allocate(8).putLong(sequence).array();
                byte[] value = ByteBuffer.allocate(SIZE - 8).putLong(sequence).array();
                producer.send(new ProducerRecord<>(TOPIC, (int) (sequence % PARTITIONS), key, value));
            }
        }
    }
}
