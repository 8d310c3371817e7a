import com.ibm.disni.RdmaActiveEndpoint;
import com.ibm.disni.RdmaActiveEndpointGroup;
import com.ibm.disni.RdmaServerEndpoint;
import com.ibm.disni.verbs.IbvSendWR;
import com.ibm.disni.verbs.IbvWC;
import com.ibm.disni.verbs.RdmaCmId;
import io.mkey4j.ksm.BufferPool;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.PooledBuffer;
import io.mkey4j.ksm.Settings;
import io.mkey4j.ksm.SharedDomain;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.disni.Disni;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Random;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/**
 * Checks keys on the protection domains of two real DiSNI endpoints. The arguments are a device and
 * the address of its link. A refused access breaks a connection, so each check has its own.
 */
public final class DisniKeys {
  // Many packets, and no whole number of pages.
  private static final int LENGTH = 300_001;
  private static final int WAIT_SECONDS = 30;

  // enum ibv_wc_status
  private static final int SUCCESS = 0;
  private static final int FLUSHED = 5;
  private static final int REMOTE_ACCESS_ERROR = 10;

  private final Random random = new Random(1);
  private final String device;
  private final String address;
  private final boolean siw;
  private int port = 7471;

  private DisniKeys(String device, String address) {
    this.device = device;
    this.address = address;
    this.siw = device.startsWith("siw");
  }

  public static void main(String[] args) {
    // DiSNI's threads would keep the JVM alive after a failure.
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, failure) -> {
          failure.printStackTrace();
          System.exit(1);
        });
    try {
      new DisniKeys(args[0], args[1]).checkAll();
    } catch (Exception e) {
      throw new AssertionError(e);
    }
  }

  private void checkAll() throws Exception {
    Settings plain = Settings.defaults();
    Settings reading = siw ? plain.withStrict("ksm.trust_peers", "yes") : plain;
    run("writes arrive both ways", plain, bothWays(this::write));
    run("a closed key refuses a write", plain, this::writeAfterClose);
    if (siw) {
      run("read keys need ksm.trust_peers", plain, (owner, peer) -> askForReadKeys(owner));
    } else {
      run("a closed key refuses a read", plain, this::readAfterClose);
    }
    run("reads arrive both ways", reading, bothWays(this::read));
  }

  private void write(Endpoint owner, Endpoint peer) throws Exception {
    try (BufferPool pool = owner.domain().pool(Access.REMOTE_WRITE);
        PooledBuffer target = pool.take(LENGTH)) {
      writeThrough(owner.tell(peer, target.remote()), target, owner, peer);
    }
  }

  private void writeThrough(RemoteKey key, PooledBuffer target, Endpoint owner, Endpoint peer)
      throws Exception {
    ByteBuffer sent = scramble(peer.data);
    expect(SUCCESS, peer.post(Disni.writes(peer.data, 0, key)), "a write");
    // On iWARP a write completes once it is sent. A message behind it shows that it has landed.
    peer.tell(owner, key);
    check(target.view().equals(sent), "the written bytes differ");
  }

  private void read(Endpoint owner, Endpoint peer) throws Exception {
    try (BufferPool pool = owner.domain().pool(Access.REMOTE_READ);
        PooledBuffer source = pool.take(LENGTH)) {
      readThrough(owner.tell(peer, source.remote()), source, peer);
    }
  }

  private void readThrough(RemoteKey key, PooledBuffer source, Endpoint peer) throws Exception {
    ByteBuffer offered = scramble(source);
    expect(SUCCESS, peer.post(Disni.reads(key, peer.data, 0)), "a read");
    check(peer.data.view().equals(offered), "the bytes that were read differ");
  }

  private void writeAfterClose(Endpoint owner, Endpoint peer) throws Exception {
    try (BufferPool pool = owner.domain().pool(Access.REMOTE_WRITE)) {
      RemoteKey key;
      long place;
      try (PooledBuffer target = pool.take(LENGTH)) {
        key = owner.tell(peer, target.remote());
        place = target.address();
        writeThrough(key, target, owner, peer);
      }
      try (PooledBuffer next = pool.take(LENGTH)) {
        check(next.address() == place, "the pool did not reuse the closed buffer's memory");
        ByteBuffer before = scramble(next);
        owner.listen();
        // A short write is sent whole before the refusal can break the connection.
        int status = peer.post(Disni.writes(peer.data, 0, key.slice(0, 64)));
        if (siw) {
          // Only the target sees the refusal: it ends the connection.
          expect(FLUSHED, owner.nextStatus(), "the receive behind a write with a closed key");
        } else {
          expect(REMOTE_ACCESS_ERROR, status, "a write with a closed key");
        }
        check(next.view().equals(before), "a closed key let a write reach the next owner");
      }
    }
  }

  private void readAfterClose(Endpoint owner, Endpoint peer) throws Exception {
    try (BufferPool pool = owner.domain().pool(Access.REMOTE_READ)) {
      RemoteKey key;
      try (PooledBuffer source = pool.take(LENGTH)) {
        key = owner.tell(peer, source.remote());
        readThrough(key, source, peer);
      }
      ByteBuffer before = scramble(peer.data);
      int status = peer.post(Disni.reads(key, peer.data, 0));
      expect(REMOTE_ACCESS_ERROR, status, "a read with a closed key");
      check(peer.data.view().equals(before), "a closed key let bytes out");
    }
  }

  private static void askForReadKeys(Endpoint owner) {
    KeyDomain domain = owner.domain();
    for (Access access : List.of(Access.REMOTE_READ, Access.REMOTE_READ_WRITE)) {
      expectRefusal("a registration", () -> domain.allocate(LENGTH, access).close());
      expectRefusal(
          "a pooled buffer",
          () -> {
            try (BufferPool pool = domain.pool(access);
                PooledBuffer buffer = pool.take(LENGTH)) {
              buffer.remote();
            }
          });
      expectRefusal(
          "a grant",
          () -> {
            try (BufferPool pool = domain.pool(Access.LOCAL_WRITE, access);
                PooledBuffer buffer = pool.take(LENGTH)) {
              buffer.grant(access).close();
            }
          });
    }
  }

  private static void expectRefusal(String what, Runnable request) {
    try {
      request.run();
    } catch (RdmaException e) {
      if (e.reason() == RdmaException.Reason.UNSUPPORTED
          && e.getMessage().contains("ksm.trust_peers=yes")) {
        return;
      }
      throw e;
    }
    throw new AssertionError(what + " got a read key");
  }

  private void run(String name, Settings settings, Check check) throws Exception {
    InetSocketAddress at = new InetSocketAddress(address, port++);
    RdmaActiveEndpointGroup<Endpoint> servers = newGroup(settings);
    RdmaActiveEndpointGroup<Endpoint> clients = newGroup(settings);
    RdmaServerEndpoint<Endpoint> listener = servers.createServerEndpoint().bind(at, 1);
    FutureTask<Endpoint> accepted = new FutureTask<>(listener::accept);
    new Thread(accepted).start();
    Endpoint client = clients.createEndpoint();
    client.connect(at, WAIT_SECONDS * 1000);
    Endpoint server = accepted.get(WAIT_SECONDS, TimeUnit.SECONDS);
    String used = server.domain().protectionDomain().deviceName();
    check(used.equals(device), "DiSNI chose " + used + ", not " + device);

    check.run(server, client);

    client.closeWithKeys();
    server.closeWithKeys();
    listener.close();
    clients.close();
    servers.close();
    System.out.println(device + ": " + name + ": passed");
  }

  private static RdmaActiveEndpointGroup<Endpoint> newGroup(Settings settings) throws IOException {
    RdmaActiveEndpointGroup<Endpoint> group = new RdmaActiveEndpointGroup<>(100, false, 16, 4, 64);
    group.init((id, serverSide) -> new Endpoint(group, id, serverSide, settings));
    return group;
  }

  private static Check bothWays(Check check) {
    return (server, client) -> {
      check.run(server, client);
      check.run(client, server);
    };
  }

  /** Fills the buffer with new bytes, and returns a copy of them. */
  private ByteBuffer scramble(PooledBuffer buffer) {
    byte[] bytes = new byte[LENGTH];
    random.nextBytes(bytes);
    buffer.view().put(bytes);
    return ByteBuffer.wrap(bytes);
  }

  private static void expect(int wanted, int status, String what) {
    check(status == wanted, what + " ended with status " + status + ", not " + wanted);
  }

  private static void check(boolean condition, String failure) {
    if (!condition) {
      throw new AssertionError(failure);
    }
  }

  private interface Check {
    void run(Endpoint owner, Endpoint peer) throws Exception;
  }

  private static final class Endpoint extends RdmaActiveEndpoint {
    private final BlockingQueue<Integer> statuses = new LinkedBlockingQueue<>();
    private final Settings settings;
    private SharedDomain shared;
    private BufferPool local;
    private PooledBuffer message;
    private PooledBuffer data;

    Endpoint(
        RdmaActiveEndpointGroup<Endpoint> group, RdmaCmId id, boolean serverSide, Settings settings)
        throws IOException {
      super(group, id, serverSide);
      this.settings = settings;
    }

    @Override
    protected synchronized void init() {
      shared = SharedDomain.on(Disni.borrow(getPd()), settings);
      local = domain().pool(Access.LOCAL_WRITE);
      message = local.take(RemoteKey.ENCODED_LENGTH);
      data = local.take(LENGTH);
    }

    @Override
    public void dispatchCqEvent(IbvWC completion) {
      statuses.add(completion.getStatus());
    }

    KeyDomain domain() {
      return shared.domain();
    }

    void listen() throws IOException {
      postRecv(List.of(Disni.receive(message, 0, message.length()))).execute().free();
    }

    /** Sends a key, and returns it as the other side got it. */
    RemoteKey tell(Endpoint other, RemoteKey key) throws Exception {
      other.message.view().put(new byte[RemoteKey.ENCODED_LENGTH]);
      other.listen();
      message.view().put(key.encode());
      expect(SUCCESS, post(List.of(Disni.send(message, 0, message.length()))), "a send");
      expect(SUCCESS, other.nextStatus(), "a receive");
      RemoteKey received = RemoteKey.decode(other.message.view());
      check(received.equals(key), "the key changed on its way");
      return received;
    }

    int post(List<IbvSendWR> requests) throws Exception {
      postSend(requests).execute().free();
      return nextStatus();
    }

    int nextStatus() throws InterruptedException {
      Integer status = statuses.poll(WAIT_SECONDS, TimeUnit.SECONDS);
      check(status != null, "no completion in " + WAIT_SECONDS + " s");
      return status;
    }

    // The queue pair goes first, since a posted receive still uses its key.
    void closeWithKeys() throws Exception {
      close();
      data.close();
      message.close();
      local.close();
      shared.close();
    }
  }
}
