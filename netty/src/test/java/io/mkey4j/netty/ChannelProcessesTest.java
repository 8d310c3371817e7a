package io.mkey4j.netty;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.Settings;
import io.mkey4j.sim.SimulatedDevice;
import io.mkey4j.testkit.ChildJvm;
import io.mkey4j.testkit.Rig;
import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelFuture;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongSupplier;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Channels whose peer is another process, or that need a JVM of their own. */
class ChannelProcessesTest extends OnChannels {
  /** Connects, says a byte, and reads nothing. */
  static final class SilentPeer extends OnChannels {
    public static void main(String[] arguments) throws IOException {
      SilentPeer peer = new SilentPeer();
      peer.start(Rig.open(), Settings.defaults());
      InetSocketAddress address =
          new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(arguments[0]));
      peer.connect(peer.rdma.clients(), address, channel -> channel.config().setAutoRead(false))
          .write(new byte[1]);
      System.in.read();
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aPeerThatIsPausedDelaysNoOtherAndOneThatIsKilledLeavesNothing(boolean paused)
      throws Exception {
    start(Rig.of(SimulatedDevice.builder().build()), Settings.defaults());
    int port = ((InetSocketAddress) listen(rdma.servers(), channel -> {}).localAddress()).getPort();
    Process peer = ChildJvm.of(SilentPeer.class, "" + port).start();
    closing(peer::destroyForcibly);
    End end = accept();
    end.await(1);
    if (paused) {
      assertThat(new ProcessBuilder("sh", "-c", "kill -STOP " + peer.pid()).start().waitFor())
          .isZero();
    }
    ByteBuf buffer = registered(random(8 * MIB));
    ChannelFuture write = end.channel.writeAndFlush(buffer);

    for (int loop = 0; loop < 2; loop++) {
      pair().client().write(random(MIB)).sync();
    }
    assertThat(write.isDone()).isFalse();
    peer.destroyForcibly();

    assertThat(write.await().cause()).isInstanceOf(IOException.class);
    end.inactive.join();
    assertThat(end.errors).singleElement().isInstanceOf(IOException.class);
    assertThat(buffer.refCnt()).isZero();
    assertThat(domain.stats().keys()).isZero();
    awaitUntil(() -> domain.stats().connections().open() == 4);
  }

  @Test
  @Tag("standin")
  void aThousandIdleChannelsPinLittleAndWakeNoThread() throws Exception {
    Rig card = Rig.open();
    // The limit covers the queue pairs' rings too, and whatever passed it would fall back.
    card.set("MEMLOCK", 1000L * 128 * KIB);
    start(card, Settings.defaults());
    SocketAddress address = listen(rdma.servers(), channel -> {}).localAddress();
    for (int i = 0; i < 500; i++) {
      connect(rdma.clients(), address, channel -> {});
      accept();
    }
    awaitUntil(() -> rdma.stats().rdma().channels() + rdma.stats().tcp().channels() == 1000);
    assertThat(rdma.stats().rdma().channels()).isEqualTo(1000);

    ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    LongSupplier used =
        () ->
            Thread.getAllStackTraces().keySet().stream()
                .filter(thread -> thread.getName().matches("mkey4j-.*|nioEventLoop.*"))
                .mapToLong(thread -> threads.getThreadCpuTime(thread.getId()))
                .sum();
    awaitUntil(
        () -> {
          long before = used.getAsLong();
          LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(1500));
          // Netty's own loops wake once a second.
          return used.getAsLong() - before < TimeUnit.MILLISECONDS.toNanos(1);
        });
  }
}
