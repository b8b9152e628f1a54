package dev.shuffled.spark;

import java.util.concurrent.TimeUnit;
import org.apache.spark.SparkEnv;
import org.apache.spark.rpc.IsolatedThreadSafeRpcEndpoint;
import org.apache.spark.rpc.RpcCallContext;
import org.apache.spark.rpc.RpcEnv;
import org.apache.spark.rpc.RpcTimeout;
import org.apache.spark.util.RpcUtils;
import scala.PartialFunction;
import scala.concurrent.duration.FiniteDuration;
import scala.reflect.ClassTag;
import scala.runtime.AbstractPartialFunction;
import scala.runtime.BoxedUnit;

/** Carries a task's report to the driver's {@link Audit}, over Spark's RPC. Audits run one at a time, on a thread of their own. */
final class AuditEndpoint implements IsolatedThreadSafeRpcEndpoint {
  static final String NAME = "shuffled-audit";

  /** An audit may have a whole shuffle read from its disks. */
  private static final RpcTimeout TIMEOUT = new RpcTimeout(new FiniteDuration(1, TimeUnit.HOURS), "shuffled's limit on an audit");

  private final RpcEnv rpcEnv;
  private final Audit audit;

  AuditEndpoint(RpcEnv rpcEnv, Audit audit) {
    this.rpcEnv = rpcEnv;
    this.audit = audit;
  }

  /** Returns when the audit is over. The report goes as numbers, since Spark's RPC may not see the classes of a jar from --jars. */
  static void ask(SparkEnv env, Audit.Report report) {
    long[] message = {report.shuffleId(), report.partitions(), report.producer(), report.finding().ordinal()};
    RpcUtils.makeDriverRef(NAME, env.conf(), env.rpcEnv()).askSync(message, TIMEOUT, ClassTag.Any());
  }

  @Override
  public RpcEnv rpcEnv() {
    return rpcEnv;
  }

  @Override
  public PartialFunction<Object, BoxedUnit> receiveAndReply(RpcCallContext call) {
    return new AbstractPartialFunction<>() {
      @Override
      public boolean isDefinedAt(Object message) {
        return message instanceof long[];
      }

      @Override
      public BoxedUnit apply(Object message) {
        long[] fields = (long[]) message;
        audit.run(new Audit.Report((int) fields[0], (int) fields[1], fields[2], Audit.Finding.values()[(int) fields[3]]));
        call.reply(true);
        return BoxedUnit.UNIT;
      }
    };
  }
}
