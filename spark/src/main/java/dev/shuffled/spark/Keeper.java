package dev.shuffled.spark;

import dev.shuffled.spark.internal.wire.Daemon;
import dev.shuffled.spark.internal.wire.Patience;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import org.apache.spark.util.ThreadUtils;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Renews the leases of the shuffles that Spark still has, and deletes those that it drops. Each daemon has its own queue, so that one that
 * is down does not hold up the others. Whatever cannot be deleted expires with its lease.
 */
final class Keeper {
  private static final Logger LOG = LoggerFactory.getLogger(Keeper.class);
  private static final int RENEWALS_PER_LEASE = 4;
  /** How long anybody waits for a deletion. */
  private static final Duration DELETE_PATIENCE = Duration.ofSeconds(10);

  private final Settings settings;
  private final Outputs outputs;
  private final IntFunction<String> exchanges;
  private final ScheduledExecutorService timer = ThreadUtils.newDaemonSingleThreadScheduledExecutor("shuffled-lease");
  private final ExecutorService callers = ThreadUtils.newDaemonCachedThreadPool("shuffled-keeper");
  /** The last request that was queued for each daemon. */
  private final Map<Daemon, CompletableFuture<Void>> queues = new ConcurrentHashMap<>();

  /** Something to ask of a daemon about one exchange. */
  private interface Request {
    void send(String exchange) throws IOException;
  }

  Keeper(Settings settings, Outputs outputs, IntFunction<String> exchanges) {
    this.settings = settings;
    this.outputs = outputs;
    this.exchanges = exchanges;
    long periodMillis = settings.lease().toMillis() / RENEWALS_PER_LEASE;
    timer.scheduleAtFixedRate(this::renew, periodMillis, periodMillis, TimeUnit.MILLISECONDS);
  }

  private void renew() {
    outputs.all().stream()
        .collect(Collectors.groupingBy(Outputs.Group::daemon, Collectors.mapping(Outputs.Group::shuffleId, Collectors.toList())))
        .forEach((daemon, ids) -> enqueue(daemon, "renew", ids, exchange -> settings.client().renew(daemon, exchange)));
  }

  void delete(int shuffleId, boolean blocking) {
    deleteEverywhere(List.of(shuffleId));
    if (blocking) {
      awaitQueues();
    }
  }

  /** Deletes every shuffle. */
  void stop() {
    timer.shutdownNow();
    deleteEverywhere(outputs.shuffleIds());
    awaitQueues();
    callers.shutdownNow();
  }

  /** Attempts that Spark did not choose can be at any daemon. */
  private void deleteEverywhere(List<Integer> shuffleIds) {
    for (Daemon daemon : settings.addresses().all()) {
      enqueue(daemon, "delete", shuffleIds,
          exchange -> settings.client().delete(daemon, exchange, new Patience(DELETE_PATIENCE, callers::isShutdown)));
    }
  }

  private void enqueue(Daemon daemon, String verb, List<Integer> shuffleIds, Request request) {
    Runnable work = () -> {
      try {
        for (int id : shuffleIds) {
          request.send(exchanges.apply(id));
        }
      } catch (IOException e) {
        LOG.warn("Cannot {} shuffles {}: {}", verb, shuffleIds, e.getMessage());
      }
    };
    queues.compute(daemon, (same, last) ->
        last == null || last.isDone() ? CompletableFuture.runAsync(work, callers) : last.thenRunAsync(work, callers));
  }

  private void awaitQueues() {
    CompletableFuture.allOf(queues.values().toArray(CompletableFuture<?>[]::new))
        .completeOnTimeout(null, DELETE_PATIENCE.toMillis(), TimeUnit.MILLISECONDS).join();
  }
}
