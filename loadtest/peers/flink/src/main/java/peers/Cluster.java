package peers;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.operators.SlotSharingGroup;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.MemorySize;
import org.apache.flink.configuration.TaskManagerOptions;
import org.apache.flink.configuration.UnmodifiableConfiguration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobmaster.JobResult;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniCluster.HaServices;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.runtime.minicluster.RpcServiceSharing;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** Runs the job with all producers on one TaskManager and all consumers on another. */
final class Cluster {
  private static final String LOOPBACK = "127.0.0.1";

  /** For each TaskManager. A task's pool takes at most 16, so this is twice what is used. */
  private static final int SEGMENTS = 128;

  // Flink cannot pin a task to a TaskManager. Each side therefore asks for much of a resource that
  // only its own TaskManager declares enough of. The amounts are bookkeeping and limit nothing.
  private static final SlotSharingGroup PRODUCERS =
      SlotSharingGroup.newBuilder("producers").setCpuCores(8).setTaskHeapMemoryMB(1).build();
  private static final SlotSharingGroup CONSUMERS =
      SlotSharingGroup.newBuilder("consumers").setCpuCores(1).setTaskHeapMemoryMB(8).build();

  private Cluster() {}

  /** Starts the job and returns its result, which completes only if the job fails. */
  static CompletableFuture<JobResult> start() throws Exception {
    Configuration config = configuration();
    MiniCluster cluster =
        new MiniCluster(
            new MiniClusterConfiguration(
                config, 0, RpcServiceSharing.SHARED, LOOPBACK, HaServices.CONFIGURED, null) {
              // Read as each TaskManager starts, so the two can declare different resources.
              @Override
              public UnmodifiableConfiguration getConfiguration() {
                Configuration latest = new Configuration(super.getConfiguration());
                latest.addAll(config);
                return new UnmodifiableConfiguration(latest);
              }
            });
    cluster.start();
    for (SlotSharingGroup side : List.of(PRODUCERS, CONSUMERS)) {
      config.set(TaskManagerOptions.CPU_CORES, side.getCpuCores().get() * Workload.TASKS);
      MemorySize heap = side.getTaskHeapMemory().get();
      config.set(TaskManagerOptions.TASK_HEAP_MEMORY, heap.multiply(Workload.TASKS));
      cluster.startTaskManager();
    }
    return cluster.requestJobResult(cluster.submitJob(job(config)).get().getJobID());
  }

  private static Configuration configuration() {
    Configuration config = new Configuration();
    for (String address :
        List.of(
            "jobmanager.bind-host",
            "jobmanager.rpc.address",
            "rest.address",
            "rest.bind-address",
            "taskmanager.bind-host",
            "taskmanager.host")) {
      config.setString(address, LOOPBACK);
    }
    config.setString("rest.bind-port", "0");
    config.setString("restart-strategy.type", "none");
    config.setString("security.delegation.tokens.enabled", "false");
    // The driver suspends this process between runs, which must not look like a lost TaskManager.
    config.setString("heartbeat.timeout", "1 d");

    MemorySize segment = MemorySize.parse(Workload.PACED ? "32kb" : "256kb");
    config.set(TaskManagerOptions.NUM_TASK_SLOTS, Workload.TASKS);
    config.set(TaskManagerOptions.MEMORY_SEGMENT_SIZE, segment);
    config.set(TaskManagerOptions.NETWORK_MEMORY_MIN, segment.multiply(SEGMENTS));
    config.set(TaskManagerOptions.NETWORK_MEMORY_MAX, segment.multiply(SEGMENTS));
    return config;
  }

  private static JobGraph job(Configuration config) {
    StreamExecutionEnvironment env = new StreamExecutionEnvironment(config);
    env.setParallelism(Workload.TASKS);
    env.getConfig().enableObjectReuse();
    if (Workload.PACED) {
      env.setBufferTimeout(0);
    }
    env.fromSource(
            new ProducerSource(), WatermarkStrategy.noWatermarks(), "produce", EventSerializer.TYPE)
        .slotSharingGroup(PRODUCERS)
        .keyBy(event -> event.key, Types.LONG)
        .transform("consume", Types.LONG, new Consumer())
        .slotSharingGroup(CONSUMERS);
    return env.getStreamGraph().getJobGraph();
  }
}
