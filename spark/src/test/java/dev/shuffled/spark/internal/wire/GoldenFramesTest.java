package dev.shuffled.spark.internal.wire;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.ByteArrayInputStream;
import java.io.EOFException;
import java.io.File;
import java.io.IOException;
import java.net.ProtocolException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Checks the codec against the frames that the Go and Python clients are checked against. */
class GoldenFramesTest {
  private static final Daemon DAEMON = new Daemon("east", "east", 7337);

  private record Golden(JsonNode fields, byte[] bytes) {
    static Golden find(String file, String name) throws IOException {
      for (JsonNode entry : new ObjectMapper().readTree(new File("../frame/testdata/" + file + ".json"))) {
        if (entry.get("name").asText().equals(name)) {
          return new Golden(entry.get("fields"), HexFormat.of().parseHex(entry.get("hex").asText().replace(" ", "")));
        }
      }
      throw new AssertionError(file + " has no frame named " + name);
    }

    long number(String field) {
      return fields.path(field).asLong();
    }

    Frame frame() throws IOException {
      return read(bytes);
    }

    void assertIs(Bytes encoded) {
      assertArrayEquals(bytes, Arrays.copyOf(encoded.array(), encoded.size()));
    }
  }

  private static Frame read(byte[] bytes) throws IOException {
    return new Frame.Reader(new ByteArrayInputStream(bytes)).next();
  }

  @ParameterizedTest
  @CsvSource({"stored, hello of a writer", "stored, hello of a reader", "engine, hello that deletes",
      "engine, hello of an unsynced writer"})
  void encodesHello(String file, String name) throws IOException {
    Golden golden = Golden.find(file, name);
    Hello hello = new Hello();
    hello.features = (int) golden.number("features");
    hello.resume = golden.fields.path("resume").asBoolean();
    hello.cancel = golden.fields.path("cancel").asBoolean();
    hello.timeoutMillis = golden.number("timeout_ms");
    hello.graceMillis = golden.number("grace_ms");
    hello.exchange = golden.fields.get("exchange").asText();
    hello.run = golden.fields.get("run").asText();
    hello.incarnation = golden.number("incarnation");
    hello.channels = golden.fields.at("/declaration/consumers").asInt();
    hello.maxRecordBytes = golden.fields.at("/declaration/max_record").asInt();
    hello.next = golden.number("next");
    hello.sent = golden.number("sent");
    hello.producer = golden.number("producer");
    hello.windowBytes = (int) golden.number("window");
    hello.leaseMillis = golden.number("lease_ms");
    hello.wantsSizes = golden.fields.path("sizes").asBoolean();
    hello.unsynced = golden.fields.path("unsynced").asBoolean();
    golden.assertIs(hello.encode());
  }

  @ParameterizedTest
  @CsvSource({"stored, read, " + Frame.READ, "engine, check, " + Frame.CHECK})
  void encodesRequest(String file, String name, int type) throws IOException {
    Golden golden = Golden.find(file, name);
    List<Messages.Wanted> wanted = new ArrayList<>();
    golden.fields.get("wanted").forEach(w -> wanted.add(new Messages.Wanted(w.get(0).asLong(), w.get(1).asLong(), w.get(2).asLong())));
    golden.assertIs(Messages.request(type, (int) golden.number("first"), (int) golden.number("last"), wanted));
  }

  @ParameterizedTest
  @ValueSource(strings = {"batch with channels", "end"})
  void encodesBatch(String name) throws IOException {
    Golden golden = Golden.find("engine", name);
    Batch batch = new Batch();
    for (JsonNode r : golden.fields.get("records")) {
      byte[] value = r.get(2).asText().getBytes(UTF_8);
      batch.add(r.get(0).asInt(), r.get(1).asText().getBytes(UTF_8), value, 0, value.length);
    }
    batch.seal(golden.number("seq"), golden.number("first"));
    golden.assertIs(batch.frame());
  }

  @Test
  void encodesHeartbeat() throws IOException {
    Golden.find("golden", "heartbeat").assertIs(Messages.heartbeat());
  }

  @Test
  void encodesAndDecodesClose() throws IOException {
    Golden golden = Golden.find("golden", "close");
    golden.assertIs(Messages.close(14, true, "silent"));
    Refusal refusal = Messages.parseClose(golden.frame(), DAEMON);
    assertEquals(14, refusal.code());
    assertEquals("shuffled at east:7337 says: silent", refusal.getMessage());
    assertFalse(Refusal.isFinal(refusal));
  }

  @Test
  void ignoresFieldsThatItDoesNotKnow() throws IOException {
    assertEquals(19, Messages.parseClose(Golden.find("runs", "close to wait").frame(), DAEMON).code());
  }

  @Test
  void showsControlCharactersAsSpaces() throws IOException {
    Bytes close = Messages.close(9, false, "a\nb\u001b");
    assertTrue(Messages.parseClose(read(close.array()), DAEMON).getMessage().endsWith("a b "));
  }

  @Test
  void decodesWelcomeAndConfirmed() throws IOException {
    assertEquals(4, Messages.parseWelcome(Golden.find("stored", "welcome").frame()));
    assertEquals(6, Messages.parseConfirmed(Golden.find("golden", "confirmed").frame()));
  }

  @ParameterizedTest
  @ValueSource(strings = {"outcome", "missing outcome"})
  void decodesOutcome(String name) throws IOException {
    Golden g = Golden.find("stored", name);
    assertEquals(new Messages.Outcome(g.number("producer"), g.number("blocks"), (int) g.number("code"), g.fields.get("message").asText()),
        Messages.parseOutcome(g.frame()));
  }

  @Test
  void decodesBlock() throws IOException {
    Messages.Block block = Messages.parseBlock(Golden.find("stored", "block").frame());
    assertEquals(9, block.incarnation());
    assertEquals(
        List.of(new StoredRecord(3, 5, UTF_8.encode("k"), UTF_8.encode("v")),
            new StoredRecord(3, 5, UTF_8.encode(""), UTF_8.encode("two"))),
        block.records());
  }

  @Test
  void refusesEveryTruncationAndFlippedBit() throws IOException {
    byte[] block = Golden.find("stored", "block").bytes;
    for (int n = 0; n < block.length; n++) {
      byte[] cut = Arrays.copyOf(block, n);
      assertThrows(EOFException.class, () -> read(cut));
      for (int bit = 0; bit < 8; bit++) {
        byte[] flipped = block.clone();
        flipped[n] ^= (byte) (1 << bit);
        assertThrows(ProtocolException.class, () -> read(flipped));
      }
    }
  }

  @Test
  void refusesEveryShortPayload() throws IOException {
    Frame block = Golden.find("stored", "block").frame();
    for (int n = block.payload().limit() - 1; n >= 0; n--) {
      block.payload().position(0).limit(n);
      assertThrows(ProtocolException.class, () -> Messages.parseBlock(block));
    }
  }
}
