import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.stream.Stream;
import ucar.ma2.Array;
import ucar.ma2.IndexIterator;
import ucar.ma2.StructureData;
import ucar.ma2.StructureMembers;
import ucar.nc2.Attribute;
import ucar.nc2.AttributeContainer;
import ucar.nc2.Group;
import ucar.nc2.NetcdfFile;
import ucar.nc2.NetcdfFiles;
import ucar.nc2.Variable;

/** Prints what netCDF-Java reads in files. */
public class WithJava {
    /** Of a variable with more elements than this, only a corner is read. */
    static final long MOST = 1 << 22;

    static final PrintStream FACTS = System.out;

    public static void main(String[] arguments) throws Exception {
        System.setOut(new PrintStream(OutputStream.nullOutputStream()));  // The library logs there.
        var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = lines.readLine()) != null; FACTS.println()) {
            String name = line;
            tell("/", "kind", () -> {
                try (NetcdfFile file = NetcdfFiles.open(name)) {
                    describe("/", file.getRootGroup());
                    return "file";
                }
            });
        }
    }

    static void tell(String path, String question, Callable<Object> call) {
        String outcome;
        try {
            outcome = quoted(brief(String.valueOf(call.call()))) + ", null";
        } catch (Throwable failure) {
            while (failure.getCause() != null) {
                failure = failure.getCause();
            }
            outcome = "null, " + quoted(failure + " " + Stream.of(failure.getStackTrace()).limit(6).toList());
        }
        FACTS.println("[" + quoted(path) + ", " + quoted(question) + ", " + outcome + "]");
    }

    static String quoted(String text) {
        var out = new StringBuilder("\"");
        for (char c : text.toCharArray()) {
            boolean escaped = c < ' ' || c > '~' || c == '"' || c == '\\';
            out.append(escaped ? "\\u" + HexFormat.of().toHexDigits(c) : c);
        }
        return out + "\"";
    }

    static String brief(String text) throws Exception {
        if (text.length() <= 200) {
            return text;
        }
        return text.substring(0, 100) + " " + digest(StandardCharsets.UTF_8.encode(text));
    }

    static String digest(ByteBuffer bytes) throws Exception {
        var digest = MessageDigest.getInstance("SHA-1");
        digest.update(bytes);
        return HexFormat.of().formatHex(digest.digest());
    }

    static List<String> sorted(Stream<?> items) {
        return items.map(String::valueOf).sorted().toList();
    }

    static void describe(String path, Group group) {
        String prefix = path.equals("/") ? path : path + "/";
        tell(path, "groups", () -> sorted(group.getGroups().stream().map(Group::getShortName)));
        tell(path, "dimensions", () -> sorted(group.getDimensions().stream()));
        describe(path, group.attributes());
        tell(path, "variables", () -> sorted(group.getVariables().stream().map(Variable::getShortName)));
        group.getVariables().forEach(variable -> describe(prefix + variable.getShortName(), variable));
        group.getGroups().forEach(inner -> describe(prefix + inner.getShortName(), inner));
    }

    static void describe(String path, Variable variable) {
        tell(path, "type", variable::getDataType);
        if (variable.getDataType().isEnum()) {
            tell(path, "members", () -> new TreeMap<>(variable.getEnumTypedef().getMap()));
        }
        tell(path, "shape", () -> Arrays.toString(variable.getShape()) + variable.getDimensionsString());
        tell(path, "values", () -> {
            int[] corner = Arrays.stream(variable.getShape()).map(length -> Math.min(length, 16)).toArray();
            int[] origin = new int[corner.length];
            return plain(variable.getSize() <= MOST ? variable.read() : variable.read(origin, corner));
        });
        describe(path, variable.attributes());
    }

    static void describe(String path, AttributeContainer attributes) {
        var names = Stream.<String>builder();
        for (Attribute attribute : attributes) {
            names.add(attribute.getShortName());
            String question = "attribute " + attribute.getShortName();
            tell(path, question, () -> attribute.getDataType() + plain(attribute.getValues()));
        }
        tell(path, "attributes", () -> sorted(names.build()));
    }

    static String plain(Object value) throws Exception {
        var out = new StringBuilder("[");
        if (value instanceof ByteBuffer opaque) {
            out.append(digest(opaque.duplicate().rewind()));
        } else if (value instanceof StructureData structure) {
            for (StructureMembers.Member member : structure.getMembers()) {
                out.append(member.getName()).append(plain(structure.getArray(member)));
            }
        } else if (value instanceof Array many && many.getElementType().isPrimitive() && many.getSize() > 64) {
            out.append(digest(many.getDataAsByteBuffer().rewind()));
        } else if (value instanceof Array array) {
            for (IndexIterator items = array.getIndexIterator(); items.hasNext(); ) {
                out.append(plain(items.getObjectNext()));
            }
        } else {
            return value + ",";
        }
        return out + "]";
    }
}
