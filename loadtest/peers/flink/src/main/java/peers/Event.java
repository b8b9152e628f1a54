package peers;

/** One record. Sources and serializers each reuse a single instance. */
final class Event {
  long key;

  /** Record i of producer p has the number i * TASKS + p. */
  long sequence;

  /** The rest of the value, which never changes. It is null in an event from the network. */
  byte[] filler;
}
