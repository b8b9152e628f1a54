package dev.shuffled.spark;

import dev.shuffled.spark.internal.wire.Daemon;
import java.net.InetAddress;
import java.net.NetworkInterface;
import java.net.SocketException;
import java.net.UnknownHostException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The daemons that spark.shuffled.addresses names. Names are looked up at each use, through the JVM's cache, so daemons may be added. */
final class Addresses {
  private static final Pattern HOST_PORT = Pattern.compile("([\\w.-]+|\\[[\\w:.%]+]):(\\d{1,5})");

  /** Looks a name up. */
  interface Resolver {
    InetAddress[] resolve(String name) throws UnknownHostException;
  }

  private final List<Daemon> named;
  private final Resolver resolver;
  private final Map<String, Boolean> localHosts = new ConcurrentHashMap<>();

  Addresses(String list, Resolver resolver) {
    this.named = Arrays.stream(list.split(",", -1)).map(String::strip).map(Addresses::parseOne).toList();
    this.resolver = resolver;
  }

  static Addresses parse(String list) {
    return new Addresses(list, InetAddress::getAllByName);
  }

  private static Daemon parseOne(String address) {
    Matcher parts = HOST_PORT.matcher(address);
    int port = parts.matches() ? Integer.parseInt(parts.group(2)) : 0;
    if (port < 1 || port > 65535) {
      throw new IllegalArgumentException(Settings.ADDRESSES + " has \"" + address + "\", and must be a list of HOST:PORT, "
          + "such as east:7337,west:7337");
    }
    return new Daemon(parts.group(1), parts.group(1), port);
  }

  /** Returns every daemon. There is always at least one. */
  List<Daemon> all() {
    return named.stream().flatMap(this::expand).distinct().toList();
  }

  /**
   * Returns every daemon, in the order that a map should try them. Maps are dealt out in turn, to those on their own host if there are
   * any. A map that has failed starts one further on each time, so that it gets away from a full disk.
   */
  List<Daemon> forMap(int turn, int failures) {
    List<Daemon> local = new ArrayList<>();
    List<Daemon> remote = new ArrayList<>();
    all().forEach(daemon -> (localHosts.computeIfAbsent(daemon.host(), this::isLocal) ? local : remote).add(daemon));
    Collections.rotate(local, -turn);
    Collections.rotate(remote, -turn);
    List<Daemon> order = new ArrayList<>(local);
    order.addAll(remote);
    Collections.rotate(order, -failures);
    return order;
  }

  /** A name with one address is kept as a name, so its daemon is found again if it comes back at another. */
  private Stream<Daemon> expand(Daemon daemon) {
    try {
      InetAddress[] found = resolver.resolve(daemon.name());
      // One family only, or a host with both would count as two daemons.
      List<InetAddress> family = Arrays.stream(found).filter(a -> a.getClass() == found[0].getClass()).distinct().toList();
      if (family.size() == 1) {
        return Stream.of(daemon);
      }
      return family.stream().map(InetAddress::getHostAddress).sorted()
          .map(host -> new Daemon(daemon.name(), host.contains(":") ? "[" + host + "]" : host, daemon.port()));
    } catch (UnknownHostException e) {
      return Stream.of(daemon); // connecting reports it, and tries again
    }
  }

  private boolean isLocal(String host) {
    try {
      InetAddress address = resolver.resolve(host)[0];
      return address.isLoopbackAddress() || NetworkInterface.getByInetAddress(address) != null;
    } catch (UnknownHostException | SocketException e) {
      return false;
    }
  }
}
