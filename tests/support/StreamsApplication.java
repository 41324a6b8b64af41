import java.io.FileReader;
import java.util.Properties;

import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;

/** Copies one topic to another, slowly. streams.py starts it. */
public class StreamsApplication {
    /** A properties file, the input, the output, and for each of one or two stages its milliseconds a record. */
    public static void main(String[] args) throws Exception {
        Properties settings = new Properties();
        settings.load(new FileReader(args[0]));
        var text = Serdes.String();

        StreamsBuilder builder = new StreamsBuilder();
        KStream<String, String> records = delayed(builder.stream(args[1], Consumed.with(text, text)), args[3]);
        if (args.length > 4) {
            records = records.selectKey((key, value) -> value);  // A repartition drops records without a key.
            records = delayed(records.repartition(Repartitioned.with(text, text).withName("stage")), args[4]);
        }
        records.to(args[2], Produced.with(text, text));
        new KafkaStreams(builder.build(), settings).start();
    }

    private static KStream<String, String> delayed(KStream<String, String> records, String millis) {
        return records.peek((key, value) -> {
            try {
                Thread.sleep(Long.parseLong(millis));
            } catch (InterruptedException interrupted) {
                throw new IllegalStateException(interrupted);
            }
        });
    }
}
