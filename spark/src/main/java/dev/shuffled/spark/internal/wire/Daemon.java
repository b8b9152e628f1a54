package dev.shuffled.spark.internal.wire;

/**
 * Where one daemon listens.
 *
 * @param name what the user called it, which its certificate must have
 * @param host the same, or one address of a name that has several; an IPv6 address is in brackets
 * @param port its data port
 */
public record Daemon(String name, String host, int port) {
  @Override
  public String toString() {
    return "shuffled at " + host + ":" + port + (name.equals(host) ? "" : " (" + name + ")");
  }
}
