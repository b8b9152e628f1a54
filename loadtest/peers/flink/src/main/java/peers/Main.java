package peers;

import java.io.IOException;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.BooleanSupplier;
import org.HdrHistogram.Histogram;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;

/**
 * Warms up a Flink keyBy job, then answers each newline on standard input with one measurement, in
 * the load tool's JSON. It exits at the end of its input.
 */
public final class Main {
  private static final int START_LIMIT_SECONDS = 60;
  private static final int DRAIN_LIMIT_SECONDS = 10;

  /**
   * The JIT warm-up is several whole runs. Code compiled without having seen a run end would be
   * thrown away when the first one did.
   */
  private static final int JIT_WARMUP_RUNS = 6;

  /** At a low rate, code that runs once per buffer would still be compiling when measured. */
  private static final long JIT_WARMUP_SPACING_NANOS = Math.min(Workload.SPACING_NANOS, 25_000);

  /** Records sent since the job began. */
  private static long sent;

  private Main() {}

  public static void main(String[] args) {
    try {
      serve();
    } catch (Throwable failure) {
      fail(failure);
    }
    Runtime.getRuntime().halt(0);
  }

  private static void fail(Throwable failure) {
    failure.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  private static void serve() throws Exception {
    Cluster.start()
        .thenAccept(
            job ->
                fail(
                    new IllegalStateException(
                        "the job ended", job.getSerializedThrowable().orElse(null))));
    if (!await(Consumer::allOpen, START_LIMIT_SECONDS)) {
      throw new TimeoutException("the job did not start in " + START_LIMIT_SECONDS + " s");
    }
    ObjectMapper json = new ObjectMapper();
    for (int i = 0; i < JIT_WARMUP_RUNS; i++) {
      long half = Workload.JIT_WARMUP_NANOS / JIT_WARMUP_RUNS / 2;
      long spacing = i < JIT_WARMUP_RUNS - 1 ? JIT_WARMUP_SPACING_NANOS : Workload.SPACING_NANOS;
      json.writeValueAsString(measure(Run.start(half, half, spacing)));
    }
    long remote = Consumer.remoteChannels();
    if (remote != Workload.TASKS * Workload.TASKS) {
      throw new IllegalStateException("only " + remote + " input channels cross TCP; all must");
    }
    while (System.in.read() == '\n') {
      Run run = Run.start(Workload.WARMUP_NANOS, Workload.DURATION_NANOS, Workload.SPACING_NANOS);
      System.out.println(json.writeValueAsString(measure(run)));
    }
  }

  private static Map<String, Number> measure(Run run)
      throws IOException, InterruptedException, TimeoutException {
    Producer.parkUntil(run.measureFromNanos);
    Reading from = Reading.now();
    Producer.parkUntil(run.endNanos);
    Reading to = Reading.now();
    long surplus = drain(run);

    long records = to.received - from.received;
    double perSecond = records * 1e9 / (to.nanos - from.nanos);
    Histogram latencies = Consumer.LATENCIES.getIntervalHistogram();
    Map<String, Number> result = new LinkedHashMap<>();
    result.put("records", records);
    result.put("records_per_sec", perSecond);
    result.put("bytes_per_sec", perSecond * Workload.RECORD_BYTES);
    result.put("lost", Math.max(0, -surplus));
    result.put("duplicated", Math.max(0, surplus));
    result.put("reordered", Consumer.total(Consumer.REORDERED));
    result.put("corrupted", Consumer.total(Consumer.CORRUPTED));
    result.put("latency_p50_us", latencies.getValueAtPercentile(50) / 1e3);
    result.put("latency_p99_us", latencies.getValueAtPercentile(99) / 1e3);
    result.put("daemon_cpu_sec", (to.cpuNanos - from.cpuNanos) / 1e9);
    result.put("daemon_peak_rss_bytes", Procfs.peakRssBytes());
    return result;
  }

  /** Ends the run and returns the records received minus those sent, since the job began. */
  private static long drain(Run run) throws InterruptedException, TimeoutException {
    run.stopped = true;
    if (!run.producing.await(DRAIN_LIMIT_SECONDS, TimeUnit.SECONDS)) {
      throw new TimeoutException("the producers did not stop in " + DRAIN_LIMIT_SECONDS + " s");
    }
    sent += run.sent.get();
    await(() -> Consumer.total(Consumer.RECEIVED) >= sent, DRAIN_LIMIT_SECONDS);
    return Consumer.total(Consumer.RECEIVED) - sent;
  }

  private static boolean await(BooleanSupplier condition, int seconds) throws InterruptedException {
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(seconds);
    while (!condition.getAsBoolean() && System.nanoTime() - deadline < 0) {
      Thread.sleep(5);
    }
    return condition.getAsBoolean();
  }

  private record Reading(long nanos, long received, long cpuNanos) {
    static Reading now() {
      return new Reading(
          System.nanoTime(),
          Consumer.total(Consumer.RECEIVED),
          ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos());
    }
  }
}
