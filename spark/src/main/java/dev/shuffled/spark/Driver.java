package dev.shuffled.spark;

import dev.shuffled.spark.internal.wire.Daemon;
import dev.shuffled.spark.internal.wire.Patience;
import dev.shuffled.spark.internal.wire.Refusal;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.Collections;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.shuffle.ShuffleDataIOUtils;
import org.apache.spark.shuffle.api.ShuffleDriverComponents;

/** The plug-in's part in the driver. It names the application's exchanges, and starts and stops what looks after them. */
final class Driver implements ShuffleDriverComponents {
  /** Spark's own ids can repeat, as when a driver is retried or two clusters share the daemons. */
  private static final String LAUNCH_ID = "shuffled.launchId";
  private static final Duration START_PATIENCE = Duration.ofSeconds(10);

  private final SparkConf conf;
  private final Settings settings;
  private final ShuffleDriverComponents fallback;
  private Keeper keeper;

  Driver(SparkConf conf, ShuffleDriverComponents fallback) {
    this.conf = conf;
    this.fallback = fallback;
    settings = Settings.of(conf);
  }

  /** Returns the name of a shuffle's exchange. It has no run id, because Spark may compute a shuffle again after deleting it. */
  static String exchange(SparkConf conf, int shuffleId) {
    return conf.getAppId() + "-" + conf.get(ShuffleDataIOUtils.SHUFFLE_SPARK_CONF_PREFIX() + LAUNCH_ID) + "-shuffle-" + shuffleId;
  }

  @Override
  public Map<String, String> initializeApplication() {
    try {
      awaitDaemon();
    } catch (IOException e) {
      throw new UncheckedIOException(
          "Spark cannot use shuffled (its settings are spark.shuffled.addresses, token, tokenFile and tls.*): " + e.getMessage(), e);
    }
    // On by default, it keeps every executor that has run a map, wherever the output is.
    conf.setIfMissing("spark.dynamicAllocation.shuffleTracking.enabled", "false");
    SparkEnv env = SparkEnv.get();
    Outputs outputs = new Outputs((MapOutputTrackerMaster) env.mapOutputTracker());
    Audit audit = new Audit(settings.client(), outputs, id -> exchange(conf, id));
    env.rpcEnv().setupEndpoint(AuditEndpoint.NAME, new AuditEndpoint(env.rpcEnv(), audit));
    keeper = new Keeper(settings, outputs, id -> exchange(conf, id));
    Map<String, String> extra = new HashMap<>(fallback.initializeApplication());
    extra.put(LAUNCH_ID, HexFormat.of().toHexDigits(new SecureRandom().nextLong()));
    return extra;
  }

  /** Waits for one daemon to welcome this application, so that a wrong setting fails it now, and not in each of its tasks. */
  private void awaitDaemon() throws IOException {
    Patience patience = new Patience(Collections.min(List.of(START_PATIENCE, settings.timeout())), () -> false);
    while (true) {
      IOException failure = null;
      for (Daemon daemon : settings.addresses().all()) {
        try {
          settings.client().renew(daemon, "spark-is-starting");
          return;
        } catch (IOException e) {
          if (Refusal.isFinal(e)) {
            throw e;
          }
          failure = e;
        }
      }
      patience.pauseOrThrow(failure);
    }
  }

  @Override
  public void removeShuffle(int shuffleId, boolean blocking) {
    keeper.delete(shuffleId, blocking);
    fallback.removeShuffle(shuffleId, blocking);
  }

  @Override
  public void cleanupApplication() {
    if (keeper != null) { // Spark also calls this after a start that failed
      keeper.stop();
    }
    fallback.cleanupApplication();
  }

  @Override
  public boolean supportsReliableStorage() {
    return true;
  }
}
