package peers;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.common.Uuid;

/** One Kafka node in KRaft mode, in a JVM of its own, on loopback. It has only the settings that one node needs. */
final class Broker implements AutoCloseable {
    final String address;
    private final Process process;

    Broker() throws IOException, InterruptedException {
        Path dir = Files.createTempDirectory("kafka");
        String controller;
        try (ServerSocket a = freePort(); ServerSocket b = freePort()) {
            address = "127.0.0.1:" + a.getLocalPort();
            controller = "127.0.0.1:" + b.getLocalPort();
        }
        String settings = Files.writeString(dir.resolve("server.properties"), """
                process.roles=broker,controller
                node.id=1
                listeners=PLAINTEXT://%1$s,CONTROLLER://%2$s
                controller.listener.names=CONTROLLER
                controller.quorum.voters=1@%2$s
                offsets.topic.replication.factor=1
                log.dirs=%3$s
                """.formatted(address, controller, dir.resolve("logs"))).toString();
        if (java("kafka.tools.StorageTool", "format", "--cluster-id=" + Uuid.randomUuid(), "--config", settings).waitFor() != 0) {
            throw new IOException("Kafka could not format " + dir);
        }
        process = java("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "kafka.Kafka", settings);
    }

    private static ServerSocket freePort() throws IOException {
        return new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
    }

    private static Process java(String... args) throws IOException {
        List<String> command = new ArrayList<>(List.of("java", "-cp", System.getProperty("java.class.path")));
        command.addAll(List.of(args));
        return new ProcessBuilder(command)
                .redirectOutput(ProcessBuilder.Redirect.DISCARD)
                .redirectError(ProcessBuilder.Redirect.INHERIT)
                .start();
    }

    @Override
    public void close() {
        process.destroyForcibly().onExit().join();
    }
}
