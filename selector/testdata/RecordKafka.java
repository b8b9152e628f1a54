import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Random;
import java.util.StringJoiner;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.utils.AppInfoParser;
import org.apache.kafka.common.utils.Utils;

/** Prints kafka.json. README.md has the command. */
public class RecordKafka {
    private static final int[] COUNTS = {1, 2, 3, 4, 7, 12, 100, 1000, 32767, 32768};

    public static void main(String[] args) {
        StringJoiner cases = new StringJoiner(",\n");
        for (byte[] key : keys()) {
            int[] partitions =
                    Arrays.stream(COUNTS).map(n -> BuiltInPartitioner.partitionForKey(key, n)).toArray();
            cases.add("{\"hex\":\"%s\",\"murmur2\":%s,\"partitions\":%s}"
                    .formatted(HexFormat.of().formatHex(key), Utils.murmur2(key), Arrays.toString(partitions)));
        }
        System.out.printf("{\"kafka\":\"%s\",\n\"counts\":%s,\n\"cases\":[\n%s\n]}\n",
                AppInfoParser.getVersion(), Arrays.toString(COUNTS), cases);
    }

    private static List<byte[]> keys() {
        List<byte[]> keys = new ArrayList<>();
        keys.add(new byte[0]);
        for (int length = 1; length <= 9; length++) {
            keys.add("abcdefghi".substring(0, length).getBytes(UTF_8));
            for (int fill : new int[] {0x00, 0x80, 0xff}) {
                byte[] key = new byte[length];
                Arrays.fill(key, (byte) fill);
                keys.add(key);
            }
        }
        // Accents (composed and not), CJK and emoji.
        for (String text : List.of("caf\u00e9", "cafe\u0301", "\u00c5ngstr\u00f6m", "\u6771\u4eac",
                "\ud83d\ude00", "user-\ud83d\udc69\u200d\ud83d\ude80")) {
            keys.add(text.getBytes(UTF_8));
        }
        Random random = new Random(1);
        for (int length : new int[] {1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 36, 255, 256, 257, 1026}) {
            byte[] key = new byte[length];
            random.nextBytes(key);
            keys.add(key);
        }
        return keys;
    }
}
