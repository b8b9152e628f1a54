package dev.shuffled.spark;

import dev.shuffled.spark.internal.wire.Client;
import dev.shuffled.spark.internal.wire.Patience;
import dev.shuffled.spark.internal.wire.Tls;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;

/** The spark.shuffled.* settings, checked once. */
record Settings(Addresses addresses, Client client, Duration timeout, Duration lease) {
  static final String ADDRESSES = "spark.shuffled.addresses";
  static final String TOKEN = "spark.shuffled.token";
  static final String TOKEN_FILE = "spark.shuffled.tokenFile";
  static final String TLS = "spark.shuffled.tls";
  static final String TLS_CA = "spark.shuffled.tls.ca";
  static final String TLS_CERT = "spark.shuffled.tls.clientCert";
  static final String TLS_KEY = "spark.shuffled.tls.clientKey";
  static final String TIMEOUT = "spark.shuffled.timeout";
  static final String LEASE = "spark.shuffled.lease";

  static final String MANAGER = "spark.shuffle.manager";
  static final String DATA_IO = "spark.shuffle.sort.io.plugin.class";

  private static final List<String> KNOWN = List.of(ADDRESSES, TOKEN, TOKEN_FILE, TLS, TLS_CA, TLS_CERT, TLS_KEY, TIMEOUT, LEASE);
  private static final int MAX_TOKEN_BYTES = 4096;

  /** Throws IllegalArgumentException for a setting that is missing, unknown or wrong. */
  static Settings of(SparkConf conf) {
    require(conf, MANAGER, ShuffledShuffleManager.class);
    require(conf, DATA_IO, ShuffledDataIO.class);
    for (var setting : conf.getAll()) {
      if (setting._1().startsWith("spark.shuffled.") && !KNOWN.contains(setting._1())) {
        throw new IllegalArgumentException(setting._1() + " is not a setting of shuffled, which has " + String.join(", ", KNOWN));
      }
    }
    Duration timeout = duration(conf, TIMEOUT, "60s", Duration.ofHours(1));
    Duration lease = duration(conf, LEASE, "10min", Duration.ofDays(30));
    return new Settings(Addresses.parse(conf.get(ADDRESSES, "")), new Client(token(conf), tls(conf), timeout, lease), timeout, lease);
  }

  /** Returns how long a task waits for a daemon. */
  Patience patience(TaskContext task) {
    return new Patience(timeout, task::isInterrupted);
  }

  private static void require(SparkConf conf, String key, Class<?> value) {
    if (!conf.get(key, "").equals(value.getName())) {
      throw new IllegalArgumentException("shuffled needs both of its classes: set " + key + "=" + value.getName());
    }
  }

  private static Duration duration(SparkConf conf, String key, String otherwise, Duration most) {
    Duration value = Duration.ofSeconds(conf.getTimeAsSeconds(key, otherwise));
    if (value.toSeconds() < 1 || value.compareTo(most) > 0) {
      throw new IllegalArgumentException(key + " is " + conf.get(key) + ", and must be from 1s to " + most.toHours() + "h");
    }
    return value;
  }

  private static String token(SparkConf conf) {
    Path file = file(conf, TOKEN_FILE);
    if (file != null && conf.contains(TOKEN)) {
      throw new IllegalArgumentException("give " + TOKEN + " or " + TOKEN_FILE + ", not both");
    }
    try {
      String token = file == null ? conf.get(TOKEN, System.getenv().getOrDefault("SHUFFLED_TOKEN", "")) : Files.readString(file).strip();
      int bytes = token.getBytes(StandardCharsets.UTF_8).length;
      if (bytes > MAX_TOKEN_BYTES) {
        throw new IllegalArgumentException("shuffled's token has " + bytes + " bytes, limit " + MAX_TOKEN_BYTES);
      }
      return token;
    } catch (IOException e) {
      throw new IllegalArgumentException("cannot read " + TOKEN_FILE + ", " + file + ": " + e, e);
    }
  }

  private static Tls tls(SparkConf conf) {
    if (conf.contains(TLS_CERT) != conf.contains(TLS_KEY)) {
      throw new IllegalArgumentException("give both " + TLS_CERT + " and " + TLS_KEY + ", or neither");
    }
    boolean wanted = conf.getBoolean(TLS, conf.contains(TLS_CA) || conf.contains(TLS_CERT));
    return wanted ? new Tls(file(conf, TLS_CA), file(conf, TLS_CERT), file(conf, TLS_KEY)) : null;
  }

  private static Path file(SparkConf conf, String key) {
    Path file = conf.contains(key) ? Path.of(conf.get(key)) : null;
    // An executor that cannot start is replaced without end, and the driver never hears why. YARN puts --files where executors start.
    if (file != null && !file.isAbsolute() && !conf.get("spark.master", "local").matches("local(\\[.*])?|yarn")) {
      throw new IllegalArgumentException(key + " is " + file + ", and executors start in other directories: give an absolute path");
    }
    if (file != null && !Files.isReadable(file)) {
      throw new IllegalArgumentException(key + " is " + file + ", which cannot be read: the driver and every executor need it");
    }
    return file;
  }
}
