package io.mkey4j.cli.internal.inspect;

import static java.util.Objects.requireNonNull;

import com.google.gson.Gson;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.sun.tools.attach.AgentInitializationException;
import com.sun.tools.attach.AgentLoadException;
import com.sun.tools.attach.AttachNotSupportedException;
import com.sun.tools.attach.VirtualMachine;
import io.mkey4j.cli.internal.device.Failure;
import java.io.IOException;
import java.io.InputStream;
import java.io.ObjectInputFilter;
import java.io.ObjectInputStream;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.jar.JarEntry;
import java.util.jar.JarOutputStream;
import java.util.jar.Manifest;
import javax.management.openmbean.CompositeData;
import javax.management.openmbean.TabularData;

/** A connection to the {@link Agent} in another JVM of this user. */
public final class Inspector implements AutoCloseable {
  private static final int CONNECT_MILLIS = 30_000;
  private static final ObjectInputFilter OPEN_TYPES =
      ObjectInputFilter.Config.createFilter(
          "maxdepth=30;java.lang.*;java.util.*;javax.management.openmbean.*;!*");

  private final long pid;
  private final SocketChannel channel;
  private final ObjectInputStream in;

  private Inspector(long pid, SocketChannel channel) throws IOException {
    this.pid = pid;
    this.channel = channel;
    this.in = new ObjectInputStream(Channels.newInputStream(channel));
    in.setObjectInputFilter(OPEN_TYPES);
  }

  public static Inspector attach(long pid) {
    Target.check(pid);
    try {
      // In the JVM's own /tmp, which may be a container's. Only this user can enter the folder.
      Path folder = Files.createTempDirectory(Path.of("/proc/" + pid + "/root/tmp"), "mkey4j");
      Path jar = folder.resolve("agent.jar");
      Path socket = folder.resolve("socket");
      try (ServerSocketChannel server = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
        server.bind(UnixDomainSocketAddress.of(socket));
        writeAgent(jar);
        load(pid, Path.of("/tmp").resolve(folder.getFileName()));
        return new Inspector(pid, accept(server));
      } finally {
        for (Path made : List.of(jar, socket, folder)) {
          Files.deleteIfExists(made);
        }
      }
    } catch (IOException e) {
      throw new Failure("cannot inspect the JVM %s: %s".formatted(pid, e));
    }
  }

  /**
   * Each domain's attributes, with their first letters in lower case and the rest in snake case.
   */
  public JsonArray domains() {
    try {
      channel.write(ByteBuffer.allocate(1));
      return json(in.readObject()).getAsJsonArray();
    } catch (IOException | ClassNotFoundException e) {
      throw new Failure("the JVM %s has ended, or does not answer: %s".formatted(pid, e));
    }
  }

  @Override
  public void close() throws IOException {
    channel.close();
  }

  private static void load(long pid, Path folder) throws IOException {
    try {
      VirtualMachine jvm = VirtualMachine.attach(Long.toString(pid));
      try {
        String version = jvm.getSystemProperties().getProperty("java.specification.version", "");
        if (!version.matches("1[7-9]|[2-9][0-9]+")) {
          throw new Failure(
              "the JVM %s has no key domain: it runs Java %s".formatted(pid, version));
        }
        jvm.loadAgent(folder.resolve("agent.jar").toString(), folder.resolve("socket").toString());
      } finally {
        jvm.detach();
      }
    } catch (AttachNotSupportedException | AgentLoadException | AgentInitializationException e) {
      throw new Failure(
          "the JVM %s refuses to be inspected: %s. It needs java.instrument, and neither -XX:+DisableAttachMechanism nor -XX:-EnableDynamicAgentLoading. jconsole shows the same beans"
              .formatted(pid, e.getMessage()));
    }
  }

  private static SocketChannel accept(ServerSocketChannel server) throws IOException {
    try (Selector selector = Selector.open()) {
      server.configureBlocking(false).register(selector, SelectionKey.OP_ACCEPT);
      if (selector.select(CONNECT_MILLIS) == 0) {
        throw new IOException("its agent has not connected in " + CONNECT_MILLIS + " ms");
      }
      return server.accept();
    }
  }

  private static void writeAgent(Path jar) throws IOException {
    Manifest manifest = new Manifest();
    manifest.getMainAttributes().putValue("Manifest-Version", "1.0");
    manifest.getMainAttributes().putValue("Agent-Class", Agent.class.getName());
    try (JarOutputStream out = new JarOutputStream(Files.newOutputStream(jar), manifest);
        InputStream code = requireNonNull(Agent.class.getResourceAsStream("Agent.class"))) {
      out.putNextEntry(new JarEntry(Agent.class.getName().replace('.', '/') + ".class"));
      code.transferTo(out);
    }
  }

  private static JsonElement json(Object value) {
    JsonObject object = new JsonObject();
    if (value instanceof TabularData table) {
      table
          .values()
          .forEach(
              row ->
                  object.add(
                      (String) ((CompositeData) row).get("key"),
                      json(((CompositeData) row).get("value"))));
    } else if (value instanceof CompositeData record) {
      record
          .getCompositeType()
          .keySet()
          .forEach(name -> object.add(snakeCase(name), json(record.get(name))));
    } else if (value instanceof Map<?, ?> map) {
      map.forEach((name, each) -> object.add(snakeCase(name.toString()), json(each)));
    } else if (value instanceof Object[] array) {
      return json(List.of(array));
    } else if (value instanceof List<?> list) {
      JsonArray array = new JsonArray();
      list.forEach(each -> array.add(json(each)));
      return array;
    } else {
      return new Gson().toJsonTree(value);
    }
    return object;
  }

  private static String snakeCase(String name) {
    return name.replaceAll("(?<=.)([A-Z])", "_$1").toLowerCase(Locale.ROOT);
  }
}
