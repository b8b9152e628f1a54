package dev.shuffled.spark;

import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.shuffled.spark.internal.wire.TestDaemon;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.ShuffleSuite;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.scalatest.tools.Runner;
import scala.collection.immutable.Seq;
import scala.jdk.javaapi.CollectionConverters;

/** Runs Spark's own ShuffleSuite on the plug-in. Only the profile shuffle-suite builds it. */
public class ShuffleSuiteIT {
  private static String address;

  @Test
  void passes(@TempDir Path directory) throws Exception {
    try (TestDaemon daemon = new TestDaemon(directory)) {
      address = daemon.address();
      assertTrue(Runner.run(new String[] {"-oDW", "-s", OnShuffled.class.getName()}));
    }
  }

  /** The suite, without the tests that reach into Spark's local files. */
  public static final class OnShuffled extends ShuffleSuite {
    private static final long serialVersionUID = 1;

    @Override
    public void beforeAll() {
      super.beforeAll();
      conf().set("spark.executor.extraJavaOptions", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"); // they live for seconds
      for (var setting : SettingsTest.conf(address).getAll()) {
        conf().set(setting._1(), setting._2());
      }
    }

    @Override
    public Seq<String> excluded() {
      return CollectionConverters.asScala(List.of(
          // Asserts that the executor's block manager has files after a shuffle.
          "shuffle with different compression settings (SPARK-3426)",
          // Asserts that a map's local data and index files exist, and deletes them.
          "[SPARK-4085] rerun map stage if reduce stage cannot find its local shuffle file",
          // Asserts that those files exist.
          "cannot find its local shuffle file if no execution of the stage and rerun shuffle",
          // Lists Spark's local directory for those files, before and after cleaning up.
          "SPARK-34541: shuffle can be removed",
          // Overwrites a byte of a map's local data file.
          "SPARK-36206: shuffle checksum detect disk corruption")).toList();
    }
  }
}
