package io.mkey4j.examples;

import static org.assertj.core.api.Assertions.assertThat;

import com.ibm.disni.verbs.IbvPd;
import com.ibm.disni.verbs.IbvSendWR;
import com.sun.jna.Pointer;
import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.OwnedMemory;
import io.mkey4j.ksm.Settings;
import io.mkey4j.testkit.Mapping;
import io.mkey4j.testkit.Rig;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.Connection;
import io.mkey4j.verbs.MemoryKey;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.seam.Pd;
import io.mkey4j.verbs.internal.seam.Peer;
import java.time.Duration;
import java.util.List;

/** What an example may take for granted. Closing it fails on a leaked or misused key. */
public abstract class Fixture implements AutoCloseable {
  private final Rig rig = Rig.open();
  private final Pd otherPd = rig.newPd();
  private final Mapping mapping = Mapping.anonymous(4 << 20);

  protected final long address = mapping.address();
  protected final long length = mapping.length();
  protected final KeyDomain domain = KeyDomain.on(rig.pd(), Settings.defaults());
  protected final KeyDomain otherDomain = KeyDomain.on(otherPd, Settings.defaults());
  protected final OwnedMemory memory =
      domain.allocate(1 << 20, Access.REMOTE_READ_WRITE.plus(Access.REMOTE_ATOMIC));
  protected final RemoteKey peerKey = memory.remote().slice(0, 4096);
  protected final long ibvPd = rig.name().equals("sim") ? 0 : rig.pd().ibvPd();
  protected final IbvPd endpointPd = DisniPd.of(ibvPd);

  protected abstract void run() throws Exception;

  /** Uses each right of the key, at both ends and past them, from a peer of either domain. */
  protected final void send(RemoteKey key) {
    assertThat(key.access().isRemote()).as("%s has remote rights", key).isTrue();
    try {
      use(rig.peer(), key);
    } catch (RdmaException refused) {
      use(rig.peer(otherPd), key);
    }
  }

  /** Sends a byte from the local key, in either domain. */
  protected final void post(long iova, int lkey) {
    try {
      sendByte(domain, iova, lkey);
    } catch (RdmaException refused) {
      sendByte(otherDomain, iova, lkey);
    }
  }

  /** What {@code KeyDomain.open} gives on a host with the rig's device. */
  protected final KeyDomain openOnRig() {
    return KeyDomain.on(rig.pd(), Settings.defaults());
  }

  protected final void createQueuePairs(long context, long pd) {
    // A struct ibv_pd starts with its context.
    assertThat(new Pointer(pd).getLong(0)).isEqualTo(context);
  }

  protected final void postSend(List<IbvSendWR> requests) {
    long total = 0;
    for (IbvSendWR request : requests) {
      var remote = request.getRdma();
      total +=
          rig.peer()
              .read(remote.getRkey(), remote.getRemote_addr(), request.getSge(0).getLength())
              .length;
    }
    assertThat(total).isEqualTo(peerKey.length());
  }

  @Override
  public final void close() {
    try (rig;
        mapping;
        domain;
        otherDomain) {
      memory.close();
    }
  }

  private static void sendByte(KeyDomain from, long iova, int lkey) {
    try (OwnedMemory target = from.allocate(1, Access.REMOTE_WRITE);
        Connection near = Connection.open(from.protectionDomain());
        Connection far = Connection.open(from.protectionDomain())) {
      near.connect(far.address());
      far.connect(near.address());
      near.write(1, new Entry(iova, 1, lkey, 0, Access.LOCAL_READ), 0, target.remote());
      near.await(Duration.ofSeconds(30)).get(0).check();
    }
  }

  private record Entry(long iova, long length, int lkey, int rkey, Access access)
      implements MemoryKey {}

  private static void use(Peer peer, RemoteKey key) {
    for (long at : new long[] {key.iova(), key.iova() + key.length() - 1}) {
      byte[] content = {42};
      if (key.access().includes(Access.REMOTE_WRITE)) {
        peer.write(key.rkey(), at, content);
      }
      if (key.access().includes(Access.REMOTE_READ)) {
        byte[] read = peer.read(key.rkey(), at, 1);
        if (key.access().includes(Access.REMOTE_WRITE)) {
          assertThat(read).isEqualTo(content);
        }
      }
    }
    if (key.access().includes(Access.REMOTE_READ)) {
      assertThat(
              reads(peer, key.iova() - 1, key.rkey())
                  || reads(peer, key.iova() + key.length(), key.rkey()))
          .as("%s reaches further", key)
          .isFalse();
    }
    if (key.access().includes(Access.REMOTE_ATOMIC)) {
      long before = peer.fetchAdd(key.rkey(), key.iova(), 1);
      assertThat(peer.fetchAdd(key.rkey(), key.iova(), -1)).isEqualTo(before + 1);
    }
  }

  private static boolean reads(Peer peer, long iova, int key) {
    try {
      return peer.read(key, iova, 1).length == 1;
    } catch (RdmaException refused) {
      assertThat(refused.reason()).isEqualTo(RdmaException.Reason.ACCESS_REFUSED);
      return false;
    }
  }
}
