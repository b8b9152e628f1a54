package dev.shuffled.spark.internal.wire;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** The wire client against real daemons. Record i of an attempt is on channel i % CHANNELS, and is full of the byte i. */
@Timeout(120)
class ClientIT {
  private static final int CHANNELS = 4;
  private static final int RECORD_BYTES = 50_000;
  /** So many records fill a writer's window. */
  private static final int WINDOW = AttemptWriter.WINDOW_BYTES / RECORD_BYTES + 8;
  private static final Duration LONG = Duration.ofSeconds(60);

  @TempDir
  Path directory;
  private Client client = new Client("", null, LONG, LONG);
  private Duration patience = LONG;

  private AttemptWriter writer(long producer, TestDaemon... choices) {
    return new AttemptWriter(client, Arrays.stream(choices).map(TestDaemon::daemon).toList(), "x", CHANNELS, producer, patience());
  }

  private AttemptReader reader(TestDaemon at, List<Long> producers) {
    return new AttemptReader(client, at.daemon(), "x", 0, CHANNELS - 1, producers, patience());
  }

  private Patience patience() {
    return new Patience(patience, () -> false);
  }

  private static byte[] value(int i) {
    byte[] value = new byte[RECORD_BYTES];
    Arrays.fill(value, (byte) i);
    return value;
  }

  private static void add(AttemptWriter writer, int from, int to) throws IOException {
    for (int i = from; i < to; i++) {
      writer.add(i % CHANNELS, ByteBuffer.allocate(4).putInt(i).array(), value(i), 0, RECORD_BYTES);
    }
  }

  private Daemon store(long producer, int records, TestDaemon... choices) throws IOException {
    try (AttemptWriter writer = writer(producer, choices)) {
      add(writer, 0, records);
      return writer.commit();
    }
  }

  /** Checks that each of so many records comes once and in order, and restarts the daemon after the first if asked. */
  private void assertStored(TestDaemon at, long producer, int records, boolean restart) throws Exception {
    int[] seen = new int[CHANNELS];
    try (AttemptReader reader = reader(at, List.of(producer))) {
      for (int n = 0; n < records; n++) {
        StoredRecord record = reader.next();
        int i = seen[record.channel()]++ * CHANNELS + record.channel();
        assertEquals(i, record.key().getInt());
        assertEquals(ByteBuffer.wrap(value(i)), record.value());
        if (restart && n == 0) {
          at.kill();
          at.start();
        }
      }
      assertNull(reader.next());
    }
  }

  @Test
  void writerAndReaderCarryOnThroughRestarts() throws Exception {
    try (TestDaemon daemon = new TestDaemon(directory); AttemptWriter writer = writer(1L << 40, daemon)) {
      add(writer, 0, WINDOW);
      daemon.kill();
      daemon.start();
      add(writer, WINDOW, 2 * WINDOW);
      writer.commit();
      assertStored(daemon, 1L << 40, 2 * WINDOW, true);
    }
  }

  @Test
  void writerFailsIfWhatWasConfirmedIsWiped() throws Exception {
    try (TestDaemon daemon = new TestDaemon(directory); AttemptWriter writer = writer(1, daemon)) {
      add(writer, 0, WINDOW);
      daemon.kill();
      daemon.wipe();
      daemon.start();
      assertEquals(Refusal.MISSING, assertThrows(Refusal.class, writer::commit).code());
    }
  }

  @Test
  void writerMovesToAnotherDaemonWhileNothingIsConfirmed() throws Exception {
    try (TestDaemon first = new TestDaemon(directory); TestDaemon second = new TestDaemon(directory);
        AttemptWriter writer = writer(1, first, second)) {
      add(writer, 0, 10);
      first.kill();
      assertEquals(second.daemon(), writer.commit());
      assertStored(second, 1, 10, false);
    }
  }

  @Test
  void heartbeatsKeepAQuietWriterConnected() throws Exception {
    client = new Client("", null, Duration.ofSeconds(2), LONG);
    patience = Duration.ZERO;
    try (TestDaemon daemon = new TestDaemon(directory); AttemptWriter writer = writer(1, daemon)) {
      add(writer, 0, 10);
      Thread.sleep(3000);
      assertEquals(daemon.daemon(), writer.commit());
    }
  }

  @Test
  void anAttemptThatIsGivenUpIsRemoved() throws Exception {
    try (TestDaemon daemon = new TestDaemon(directory)) {
      try (AttemptWriter writer = writer(1, daemon)) {
        add(writer, 0, WINDOW);
        assertEquals(1, daemon.files(".part").size());
      }
      TestDaemon.await(() -> daemon.files("").isEmpty());
    }
  }

  @Test
  void damageIsReportedForItsAttemptAlone() throws Exception {
    try (TestDaemon daemon = new TestDaemon(directory)) {
      store(1, 20, daemon);
      TestDaemon.damage(daemon.files(".data").get(0), 0.5);
      store(2, 20, daemon);
      LostAttempt lost = assertThrows(LostAttempt.class, () -> assertStored(daemon, 1, 20, false));
      assertEquals(1, lost.producer());
      assertTrue(lost.isDamaged());
      assertStored(daemon, 2, 20, false);
    }
  }

  @Test
  void findsTheLostAmongMoreAttemptsThanOneReadHolds() throws Exception {
    List<Long> all = LongStream.range(0, 2 * Messages.MAX_WANTED + 1).boxed().toList();
    try (TestDaemon daemon = new TestDaemon(directory); AttemptReader reader = reader(daemon, all)) {
      store(5, 10, daemon);
      TestDaemon.damage(daemon.files(".data").get(0), 0.5);
      store(Messages.MAX_WANTED, 10, daemon);
      assertEquals(all.stream().filter(p -> p != Messages.MAX_WANTED).toList(), reader.findLost());
    }
  }

  @Test
  void aDeletedExchangeCanBeWrittenAgain() throws Exception {
    try (TestDaemon daemon = new TestDaemon(directory)) {
      client.delete(daemon.daemon(), "x", patience());
      for (int records = 1; records <= 2; records++) {
        store(1, records, daemon);
        assertStored(daemon, 1, records, false);
        client.delete(daemon.daemon(), "x", patience());
        TestDaemon.await(() -> daemon.files("").isEmpty());
      }
    }
  }

  @Test
  void anExchangeExpiresWithItsLease() throws Exception {
    client = new Client("", null, LONG, Duration.ofSeconds(1));
    try (TestDaemon daemon = new TestDaemon(directory)) {
      store(1, 1, daemon);
      TestDaemon.await(() -> daemon.files("").isEmpty());
    }
  }

  @Test
  void aFullDiskIsNamed() throws Exception {
    try (TestDaemon daemon = new TestDaemon(directory, "--disk=1MiB")) {
      Refusal refusal = assertThrows(Refusal.class, () -> store(1, 3 * WINDOW, daemon));
      assertEquals(Refusal.DISK_FULL, refusal.code());
      assertTrue(refusal.getMessage().contains("--disk"), refusal.getMessage());
    }
  }

  @Test
  void anUnreachableDaemonIsNamed() throws Exception {
    patience = Duration.ofMillis(50);
    try (TestDaemon daemon = new TestDaemon(directory)) {
      daemon.kill();
      assertTrue(assertThrows(Unreachable.class, () -> store(1, 1, daemon)).getMessage().contains(daemon.address()));
    }
  }

  @Test
  @Timeout(30) // well below the client's
  void abandonedWorkStopsWaitingForASilentDaemon() throws Exception {
    try (ServerSocket silent = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"));
        AttemptReader reader = new AttemptReader(client, new Daemon("127.0.0.1", "127.0.0.1", silent.getLocalPort()), "x", 0, 0,
            List.of(1L), new Patience(LONG, () -> true))) {
      assertThrows(InterruptedIOException.class, reader::next);
    }
  }

  @Test
  void tokenAndCertificatesAreCheckedBothWays() throws Exception {
    Path token = Files.writeString(directory.resolve("token"), "the-right-token-0123456789\n");
    Path key = directory.resolve("key");
    Path cert = directory.resolve("cert");
    assertEquals(0, new ProcessBuilder("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key.toString(), "-out", cert.toString())
        .start().waitFor());
    try (TestDaemon daemon = new TestDaemon(directory, "--token-file=" + token, "--tls-cert=" + cert, "--tls-key=" + key,
        "--tls-client-ca=" + cert)) {
      Tls mutual = new Tls(cert, cert, key);
      client = new Client(Files.readString(token).strip(), mutual, LONG, LONG);
      store(1, 20, daemon);
      assertStored(daemon, 1, 20, false);

      assertThrows(Unreachable.class, () -> client.renew(new Daemon("another-name", "127.0.0.1", daemon.daemon().port()), "x"));
      assertTrue(refusal(daemon, "wrong", mutual).contains("token"));
      assertTrue(refusal(daemon, "", null).contains("TLS"));
      assertTrue(refusal(daemon, "", new Tls(null, cert, key)).contains("TLS handshake failed"));
      assertFalse(refusal(daemon, "", new Tls(cert, null, null)).contains("token"), "without a certificate, it got as far as the Hello");
    }
  }

  private static String refusal(TestDaemon daemon, String token, Tls tls) {
    return assertThrows(IOException.class, () -> new Client(token, tls, LONG, LONG).renew(daemon.daemon(), "x")).getMessage();
  }
}
