package dev.shuffled.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.shuffled.spark.internal.wire.TestDaemon;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.HashPartitioner;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.ShuffleDependency;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.rdd.ShuffledRDD;
import org.apache.spark.serializer.KryoSerializer;
import org.apache.spark.sql.catalyst.InternalRow;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import scala.Tuple2;
import scala.reflect.ClassTag;

/** Short jobs in one local Spark application, on two daemons. */
@Timeout(120)
class SparkJobIT {
  private static final int MAPS = 12;
  private static final int PARTITIONS = 8;
  private static final int ROWS = 2 * MAPS * PARTITIONS;
  /** The index of each map that has run. */
  private static final Queue<Integer> RAN = new ConcurrentLinkedQueue<>();

  private static TestDaemon east;
  private static TestDaemon west;
  private static JavaSparkContext spark;

  @BeforeAll
  static void start(@TempDir Path directory) throws Exception {
    east = new TestDaemon(directory);
    west = new TestDaemon(directory);
    spark = new JavaSparkContext("local[2]", "test", SettingsTest.conf(east.address() + "," + west.address())
        .set(Settings.TIMEOUT, "2s").set("spark.ui.enabled", "false").set("spark.driver.host", "127.0.0.1"));
  }

  @AfterEach
  void dropShuffles() throws Exception {
    for (int id : outputs().shuffleIds()) {
      spark.sc().cleaner().get().doCleanupShuffle(id, true);
    }
    TestDaemon.await(() -> east.files("").isEmpty() && west.files("").isEmpty());
  }

  @AfterAll
  static void stop() throws Exception {
    try (TestDaemon first = east; TestDaemon second = west) {
      assertRows(shuffle(10), 10);
      spark.stop();
      assertTrue(first.files(".data").isEmpty() && second.files(".data").isEmpty(), "the application's end left shuffles behind");
    }
  }

  private static Outputs outputs() {
    return new Outputs((MapOutputTrackerMaster) spark.env().mapOutputTracker());
  }

  private static byte[] value(int key, int bytes) {
    byte[] value = new byte[bytes];
    new Random(key).nextBytes(value);
    return value;
  }

  private static JavaPairRDD<Integer, byte[]> shuffle(int valueBytes) {
    RAN.clear();
    return spark.parallelize(IntStream.range(0, ROWS).boxed().toList(), MAPS).mapPartitions(keys -> {
      RAN.add(TaskContext.getPartitionId());
      return keys;
    }).mapToPair(key -> new Tuple2<>(key, value(key, valueBytes))).partitionBy(new HashPartitioner(PARTITIONS));
  }

  /** Checks every row, and returns the maps that had to run for that. */
  private static List<Integer> assertRows(JavaPairRDD<Integer, byte[]> shuffled, int valueBytes) {
    RAN.clear();
    List<Integer> sound = shuffled.filter(row -> Arrays.equals(row._2(), value(row._1(), valueBytes))).keys().collect();
    assertEquals(IntStream.range(0, ROWS).boxed().toList(), sound.stream().sorted().toList());
    return RAN.stream().sorted().toList();
  }

  private static ShuffleDependency<?, ?, ?> dependency(JavaPairRDD<?, ?> shuffled) {
    return (ShuffleDependency<?, ?, ?>) shuffled.rdd().dependencies().head();
  }

  /** Returns the index of the map whose output a file holds. */
  private static int mapOf(JavaPairRDD<?, ?> shuffled, Path file) {
    long producer = Long.parseLong(file.getFileName().toString().split("-")[2]);
    return outputs().of(dependency(shuffled).shuffleId())
        .stream().filter(group -> group.mapIndexes().containsKey(producer)).findAny().orElseThrow().mapIndexes().get(producer);
  }

  @Test
  void combinesAndSorts() {
    List<Integer> numbers = IntStream.range(0, 10_000).boxed().toList();
    Map<Integer, Integer> sums = numbers.stream().collect(Collectors.toMap(n -> n % 100, n -> n, Integer::sum));
    assertEquals(IntStream.range(0, 100).mapToObj(key -> new Tuple2<>(key, sums.get(key))).toList(),
        spark.parallelize(numbers, 3).mapToPair(n -> new Tuple2<>(n % 100, n)).reduceByKey(Integer::sum).sortByKey().collect());
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void carriesRowsLongerThanARecord(boolean kryo) {
    JavaPairRDD<Integer, byte[]> shuffled = shuffle(300_000);
    if (kryo) {
      ((ShuffledRDD<?, ?, ?>) shuffled.rdd()).setSerializer(new KryoSerializer(spark.getConf()));
    }
    assertEquals(MAPS, assertRows(shuffled, 300_000).size());
    assertInstanceOf(StoredShuffle.class, dependency(shuffled).shuffleHandle());
  }

  @Test
  void damageRerunsExactlyThoseMaps() throws Exception {
    JavaPairRDD<Integer, byte[]> shuffled = shuffle(5000);
    assertRows(shuffled, 5000);
    // More files than a stage has attempts, each in another partition, and one at that daemon is left sound.
    List<Path> files = east.files(".data").subList(0, 5);
    for (int i = 0; i < files.size(); i++) {
      TestDaemon.damage(files.get(i), (i + 1.0) / (files.size() + 1));
    }
    assertEquals(files.stream().map(file -> mapOf(shuffled, file)).sorted().toList(), assertRows(shuffled, 5000));
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aLostDaemonRerunsExactlyItsMaps(boolean staysDown) throws Exception {
    JavaPairRDD<Integer, byte[]> shuffled = shuffle(10);
    assertRows(shuffled, 10);
    List<Integer> lost = west.files(".data").stream().map(file -> mapOf(shuffled, file)).sorted().toList();
    assertEquals(MAPS / 2, lost.size());
    west.wipe();
    if (staysDown) {
      west.kill();
    }
    assertEquals(lost, assertRows(shuffled, 10));
    if (staysDown) {
      west.start(); // the deletion that follows has writers trust it again
    }
  }

  @Test
  void aShuffleThatWasDroppedIsComputedAgain() throws Exception {
    JavaPairRDD<Integer, byte[]> shuffled = shuffle(10);
    assertRows(shuffled, 10);
    dropShuffles();
    assertEquals(MAPS, assertRows(shuffled, 10).size());
  }

  @Test
  void sqlRowsThatWouldBeHeldFallBack() {
    var rows = spark.parallelizePairs(List.of(new Tuple2<>(1, new InternalRow(7))), 1).rdd();
    JavaPairRDD<Integer, InternalRow> typed = new JavaPairRDD<>(rows, ClassTag.apply(Integer.class), ClassTag.apply(InternalRow.class));
    var shuffled = typed.partitionBy(new HashPartitioner(2));
    assertEquals(List.of(new InternalRow(7)), shuffled.lookup(1));
    assertFalse(dependency(shuffled).shuffleHandle() instanceof StoredShuffle);
  }

  @Test
  void tooManyPartitionsFallBack() {
    JavaPairRDD<Integer, Integer> shuffled = spark.parallelizePairs(List.of(new Tuple2<>(40_000, 7)), 1)
        .partitionBy(new HashPartitioner(40_001));
    assertEquals(List.of(7), shuffled.lookup(40_000));
    assertFalse(dependency(shuffled).shuffleHandle() instanceof StoredShuffle);
  }
}
