import java.nio.file.Files;
import java.nio.file.Path;

public class Hello {
    public static void main(String[] args) throws Exception {
        Path note = Files.writeString(Path.of("note.txt"), "hello from a child\n");
        System.exit(new ProcessBuilder("cat", note.toString()).inheritIO().start().waitFor());
    }
}
