package dev.shuffled.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.shuffled.spark.internal.wire.Daemon;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.List;
import java.util.Map;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SettingsTest {
  /** Nothing connects to these. */
  private static final Map<String, List<String>> NAMES = Map.of(
      "many", List.of("203.0.113.2", "203.0.113.1"), "dual", List.of("203.0.113.3", "2001:db8::3"), "here", List.of("127.0.0.1"));

  static SparkConf conf(String addresses) {
    return new SparkConf(false).set(Settings.MANAGER, ShuffledShuffleManager.class.getName())
        .set(Settings.DATA_IO, ShuffledDataIO.class.getName()).set(Settings.ADDRESSES, addresses);
  }

  private static InetAddress[] resolve(String name) throws UnknownHostException {
    if (!NAMES.containsKey(name)) {
      throw new UnknownHostException(name);
    }
    InetAddress[] found = new InetAddress[NAMES.get(name).size()];
    for (int i = 0; i < found.length; i++) {
      found[i] = InetAddress.getByName(NAMES.get(name).get(i));
    }
    return found;
  }

  @ParameterizedTest
  @CsvSource(delimiter = '|', textBlock = """
      spark.shuffled.addresses           | ''             | must be a list of HOST:PORT
      spark.shuffled.addresses           | east           | has "east"
      spark.shuffled.addresses           | a:1,b:65536    | has "b:65536"
      spark.shuffled.addresses           | unix:/run/s    | must be a list of HOST:PORT
      spark.shuffled.adresses            | a:1            | is not a setting
      spark.shuffled.timeout             | 2h             | from 1s to 1h
      spark.shuffled.lease               | 0              | from 1s to 720h
      spark.shuffled.tokenFile           | /no/such/file  | cannot be read
      spark.shuffled.tls.ca              | /no/such/file  | cannot be read
      spark.shuffled.tls.clientCert      | pom.xml        | give both
      spark.shuffle.manager              | sort           | ShuffledShuffleManager
      spark.shuffle.sort.io.plugin.class | ''             | ShuffledDataIO
      """)
  void aBadSettingIsExplained(String key, String value, String explanation) {
    String message = assertThrows(IllegalArgumentException.class, () -> Settings.of(conf("a:1").set(key, value))).getMessage();
    assertTrue(message.contains(explanation), message);
  }

  @ParameterizedTest
  @CsvSource({Settings.TOKEN_FILE, Settings.TLS_CA})
  void aClusterNeedsAbsolutePaths(String key) {
    SparkConf conf = conf("a:1").setMaster("local-cluster[2,1,1024]").set(key, "pom.xml");
    String message = assertThrows(IllegalArgumentException.class, () -> Settings.of(conf)).getMessage();
    assertTrue(message.contains("give an absolute path"), message);
  }

  @Test
  void onlyANameWithSeveralAddressesIsExpanded() {
    assertEquals(
        List.of(new Daemon("many", "203.0.113.1", 1), new Daemon("many", "203.0.113.2", 1), new Daemon("dual", "dual", 2),
            new Daemon("[::1]", "[::1]", 3)),
        new Addresses("many:1, dual:2,[::1]:3,dual:2", SettingsTest::resolve).all());
  }

  @Test
  void mapsTakeTurnsOnTheirOwnHostAndMoveOnWhenTheyFail() {
    Addresses addresses = new Addresses("dual:1,here:2,here:3", SettingsTest::resolve);
    assertEquals(List.of(2, 3, 1), ports(addresses.forMap(0, 0)));
    assertEquals(List.of(3, 2, 1), ports(addresses.forMap(1, 0)));
    assertEquals(List.of(3, 1, 2), ports(addresses.forMap(0, 1)));
    assertEquals(List.of(1, 2, 3), ports(addresses.forMap(0, 2)));
  }

  private static List<Integer> ports(List<Daemon> daemons) {
    return daemons.stream().map(Daemon::port).toList();
  }
}
