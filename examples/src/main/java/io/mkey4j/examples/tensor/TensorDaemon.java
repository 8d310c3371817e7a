package io.mkey4j.examples.tensor;

import io.mkey4j.ksm.DescriptorServer;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Registration;
import io.mkey4j.ksm.Request;
import io.mkey4j.verbs.Access;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Lets peers read the tensors of other processes, such as {@code share_tensor.py}. It needs no GPU
 * library. A client sends a dma-buf with an offset and a length (8 bytes each, big-endian), and
 * gets a remote key, which lasts until it disconnects.
 */
public final class TensorDaemon {
  private static final Logger LOG = LoggerFactory.getLogger(TensorDaemon.class);

  private TensorDaemon() {}

  /** The argument is the path of the socket to make. */
  public static void main(String[] arguments) {
    try (KeyDomain domain = KeyDomain.open();
        DescriptorServer server = DescriptorServer.listen(Path.of(arguments[0]))) {
      Runtime.getRuntime().addShutdownHook(new Thread(server::close));
      while (true) {
        DescriptorServer.Client client = server.accept();
        new Thread(() -> serve(domain, client)).start();
      }
    } catch (IllegalStateException closed) {
      LOG.info("stopping, because {}", closed.getMessage());
    }
  }

  /** Serves one client until it goes, and then lets its memory go. */
  static void serve(KeyDomain domain, DescriptorServer.Client client) {
    List<Registration> tensors = new ArrayList<>();
    try (client) {
      for (var next = client.receive(); next.isPresent(); next = client.receive()) {
        try (DescriptorServer.Message message = next.get()) {
          long offset = message.bytes().getLong(0);
          long length = message.bytes().getLong(Long.BYTES);
          Registration tensor =
              domain.register(
                  Request.ofDmabuf(message.descriptor(), offset, length, Access.LOCAL_READ)
                      .grantOnly(Access.REMOTE_READ));
          tensors.add(tensor);
          // Unlike the offset, a grant's address cannot be guessed.
          client.send(tensor.grant(0, length, Access.REMOTE_READ).remote().encode());
        }
      }
    } catch (RuntimeException e) {
      LOG.warn("a client is dropped", e);
    } finally {
      tensors.forEach(Registration::close);
    }
  }
}
