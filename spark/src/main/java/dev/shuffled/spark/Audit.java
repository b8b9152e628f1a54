package dev.shuffled.spark;

import dev.shuffled.spark.internal.wire.AttemptReader;
import dev.shuffled.spark.internal.wire.Client;
import dev.shuffled.spark.internal.wire.Daemon;
import dev.shuffled.spark.internal.wire.Patience;
import java.io.IOException;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.IntFunction;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Finds every lost map output when a task has met one, and has Spark forget exactly those.
 *
 * <p>A fetch failure alone cannot do that. It drops all the outputs at a location, which is too many for one damaged file. With a location
 * for each map it would drop too few for a lost disk, since Spark gives a stage only four attempts.
 */
final class Audit {
  private static final Logger LOG = LoggerFactory.getLogger(Audit.class);
  /** The task has done the long waiting. */
  private static final Duration PATIENCE = Duration.ofSeconds(1);

  /** What a task found. The first two are about one attempt, and the last about its daemon. */
  enum Finding { MISSING, DAMAGED, UNAVAILABLE }

  /** A task's word on an attempt of a shuffle, which has so many partitions. */
  record Report(int shuffleId, int partitions, long producer, Finding finding) {}

  private final Client client;
  private final Outputs outputs;
  private final IntFunction<String> exchanges;

  Audit(Client client, Outputs outputs, IntFunction<String> exchanges) {
    this.client = client;
    this.outputs = outputs;
    this.exchanges = exchanges;
  }

  void run(Report report) {
    Optional<Daemon> suspect = outputs.of(report.shuffleId).stream()
        .filter(group -> group.mapIndexes().containsKey(report.producer)).map(Outputs.Group::daemon).findAny();
    if (suspect.isEmpty()) {
      return; // another task's report has dealt with it
    }
    Set<Daemon> silent = new HashSet<>();
    for (Outputs.Group group : outputs.all()) {
      List<Long> lost = silent.contains(group.daemon()) ? List.of() : findLost(group, report, silent);
      // Another daemon that is silent may only be restarting. Nobody has waited for it yet.
      if (report.finding == Finding.UNAVAILABLE && silent.contains(group.daemon()) && group.daemon().equals(suspect.get())) {
        lost = List.copyOf(group.mapIndexes().keySet());
      }
      if (!lost.isEmpty()) {
        LOG.warn("{} has lost {} of its {} map outputs of shuffle {}. Those maps will run again if they are needed.",
            group.daemon(), lost.size(), group.mapIndexes().size(), group.shuffleId());
        outputs.forget(group.shuffleId(), lost);
      }
    }
    if (report.finding != Finding.UNAVAILABLE) {
      outputs.forget(report.shuffleId, List.of(report.producer));
    }
  }

  /** One partition shows whether a file is there. Where damage was seen, all of that shuffle is checked. */
  private List<Long> findLost(Outputs.Group group, Report report, Set<Daemon> silent) {
    int last = report.finding == Finding.DAMAGED && group.shuffleId() == report.shuffleId ? report.partitions - 1 : 0;
    try (AttemptReader reader = new AttemptReader(client, group.daemon(), exchanges.apply(group.shuffleId()), 0, last,
        List.copyOf(group.mapIndexes().keySet()), new Patience(PATIENCE, () -> false))) {
      return reader.findLost();
    } catch (IOException e) {
      LOG.warn("Cannot check shuffle {}: {}", group.shuffleId(), e.getMessage());
      silent.add(group.daemon());
      return List.of();
    }
  }
}
