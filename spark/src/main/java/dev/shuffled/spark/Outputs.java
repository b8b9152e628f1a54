package dev.shuffled.spark;

import dev.shuffled.spark.internal.wire.Daemon;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.MapOutputTrackerMaster;
import org.apache.spark.ShuffleStatus;
import org.apache.spark.scheduler.MapStatus;
import scala.jdk.javaapi.CollectionConverters;

/** The map outputs that Spark's driver counts on. It is a view of Spark's own tracker, so that there is no second record to keep true. */
final class Outputs {
  /** The outputs of one shuffle at one daemon: the index of each map, by its attempt's name. */
  record Group(int shuffleId, Daemon daemon, Map<Long, Integer> mapIndexes) {}

  private final MapOutputTrackerMaster tracker;

  Outputs(MapOutputTrackerMaster tracker) {
    this.tracker = tracker;
  }

  List<Integer> shuffleIds() {
    return CollectionConverters.asJava(tracker.shuffleStatuses()).keySet().stream().map(Integer.class::cast).toList();
  }

  List<Group> all() {
    List<Group> groups = new ArrayList<>();
    shuffleIds().forEach(id -> groups.addAll(of(id)));
    return groups;
  }

  List<Group> of(int shuffleId) {
    ShuffleStatus shuffle = CollectionConverters.asJava(tracker.shuffleStatuses()).get(shuffleId);
    List<MapStatus> maps = shuffle == null ? List.of() : shuffle.withMapStatuses(statuses -> Arrays.asList(statuses.clone()));
    Map<Daemon, Group> groups = new LinkedHashMap<>();
    for (int index = 0; index < maps.size(); index++) {
      MapStatus map = maps.get(index);
      if (map != null && Locations.isDaemon(map.location())) {
        groups.computeIfAbsent(Locations.daemon(map.location()), daemon -> new Group(shuffleId, daemon, new LinkedHashMap<>()))
            .mapIndexes.put(map.mapId(), index);
      }
    }
    return List.copyOf(groups.values());
  }

  /** Has Spark forget these attempts, unless others have taken their places. It runs their maps again when it needs them. */
  void forget(int shuffleId, List<Long> producers) {
    for (Group group : of(shuffleId)) {
      for (long producer : producers) {
        Integer index = group.mapIndexes.get(producer);
        if (index != null) {
          tracker.unregisterMapOutput(shuffleId, index, Locations.of(group.daemon));
        }
      }
    }
  }
}
