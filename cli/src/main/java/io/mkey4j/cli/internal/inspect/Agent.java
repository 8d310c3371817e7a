package io.mkey4j.cli.internal.inspect;

import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.SocketChannel;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import javax.management.Attribute;
import javax.management.JMException;
import javax.management.MBeanServer;
import javax.management.MBeanServerFactory;
import javax.management.ObjectName;

/**
 * Runs in the inspected JVM, and answers each byte from a Unix socket with the attributes of the
 * domains' MXBeans. The JDK's own local connector would leave a TCP port open for good.
 *
 * <p>It uses nothing but the JDK, and is one class. A JVM keeps the first that it was given, so
 * whoever changes what it sends must rename it.
 */
public final class Agent {
  private Agent() {}

  public static void agentmain(String socket) {
    Thread thread = new Thread(() -> serve(socket), "mkey4j-inspect");
    thread.setDaemon(true);
    thread.start();
  }

  private static void serve(String socket) {
    try (SocketChannel channel = SocketChannel.open(UnixDomainSocketAddress.of(socket));
        ObjectOutputStream out =
            new ObjectOutputStream(new BufferedOutputStream(Channels.newOutputStream(channel)))) {
      out.flush();
      while (channel.read(ByteBuffer.allocate(1)) > 0) {
        out.writeObject(domains());
        out.reset();
        out.flush();
      }
    } catch (IOException | JMException | LinkageError e) {
      // The tool finds the socket closed. This JVM's output is not ours to use.
    }
  }

  private static List<Map<String, Object>> domains() throws JMException {
    String[] names = {
      "Device", "PinnedBytes", "Regions", "Keys", "Budget", "Holders", "Calls", "Fallbacks"
    };
    List<Map<String, Object>> domains = new ArrayList<>();
    // Only those that exist, so that a JVM without us gets none.
    for (MBeanServer server : MBeanServerFactory.findMBeanServer(null)) {
      for (ObjectName bean :
          new TreeSet<>(server.queryNames(new ObjectName("io.mkey4j:type=KeyDomain,*"), null))) {
        Map<String, Object> values = new LinkedHashMap<>();
        try {
          for (Attribute each : server.getAttributes(bean, names).asList()) {
            values.put(each.getName(), each.getValue());
          }
        } catch (JMException closedMeanwhile) {
          // It has no values then.
        }
        if (values.size() == names.length) {
          domains.add(values);
        }
      }
    }
    return domains;
  }
}
