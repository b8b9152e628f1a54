package peers;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.util.OperatingSystem;

/** What the harness needs from Linux and the JDK does not offer. */
final class Procfs {
  private Procfs() {}

  /** Stops Linux from adding up to 50 µs to the calling thread's timed waits. */
  static void removeTimerSlack() {
    if (!OperatingSystem.isLinux()) {
      return;
    }
    try {
      Path thread = Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName();
      Files.writeString(Path.of("/proc", thread.toString(), "timerslack_ns"), "1");
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Returns the JVM's peak resident size, or 0 on other systems. */
  static long peakRssBytes() throws IOException {
    if (!OperatingSystem.isLinux()) {
      return 0;
    }
    return Files.readAllLines(Path.of("/proc/self/status")).stream()
        .filter(line -> line.startsWith("VmHWM:"))
        .mapToLong(line -> 1024 * Long.parseLong(line.replaceAll("\\D", "")))
        .sum();
  }
}
