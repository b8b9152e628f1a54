package peers;

/** One record. Sources and serializers each reuse a single instance. */
final class Event {
  long key;

  /** Record i of producer p has the number i * TASKS + p. */
  long sequence;

  final byte[] filler = new byte[Workload.RECORD_BYTES - Workload.HEADER_BYTES];
}
