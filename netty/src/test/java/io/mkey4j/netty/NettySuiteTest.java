package io.mkey4j.netty;

import static org.assertj.core.api.Assertions.assertThat;

import io.mkey4j.ksm.KeyDomain;
import io.mkey4j.ksm.Settings;
import io.mkey4j.testkit.Rig;
import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBufAllocator;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.handler.ssl.SslContextBuilder;
import io.netty.testsuite.transport.TestsuitePermutation.BootstrapComboFactory;
import io.netty.testsuite.transport.TestsuitePermutation.BootstrapFactory;
import io.netty.testsuite.transport.socket.CompositeBufferGatheringWriteTest;
import io.netty.testsuite.transport.socket.ServerSocketSuspendTest;
import io.netty.testsuite.transport.socket.SocketAddressesTest;
import io.netty.testsuite.transport.socket.SocketAutoReadTest;
import io.netty.testsuite.transport.socket.SocketBufReleaseTest;
import io.netty.testsuite.transport.socket.SocketCancelWriteTest;
import io.netty.testsuite.transport.socket.SocketChannelNotYetConnectedTest;
import io.netty.testsuite.transport.socket.SocketCloseForciblyTest;
import io.netty.testsuite.transport.socket.SocketConditionalWritabilityTest;
import io.netty.testsuite.transport.socket.SocketConnectTest;
import io.netty.testsuite.transport.socket.SocketConnectionAttemptTest;
import io.netty.testsuite.transport.socket.SocketDataReadInitialStateTest;
import io.netty.testsuite.transport.socket.SocketEchoTest;
import io.netty.testsuite.transport.socket.SocketExceptionHandlingTest;
import io.netty.testsuite.transport.socket.SocketFileRegionTest;
import io.netty.testsuite.transport.socket.SocketFixedLengthEchoTest;
import io.netty.testsuite.transport.socket.SocketGatheringWriteTest;
import io.netty.testsuite.transport.socket.SocketHalfClosedTest;
import io.netty.testsuite.transport.socket.SocketMultipleConnectTest;
import io.netty.testsuite.transport.socket.SocketObjectEchoTest;
import io.netty.testsuite.transport.socket.SocketReadPendingTest;
import io.netty.testsuite.transport.socket.SocketRstTest;
import io.netty.testsuite.transport.socket.SocketSpdyEchoTest;
import io.netty.testsuite.transport.socket.SocketSslEchoTest;
import io.netty.testsuite.transport.socket.SocketSslGreetingTest;
import io.netty.testsuite.transport.socket.SocketSslSessionReuseTest;
import io.netty.testsuite.transport.socket.SocketStartTlsTest;
import io.netty.testsuite.transport.socket.SocketStringEchoTest;
import io.netty.testsuite.transport.socket.WriteBeforeRegisteredTest;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Disabled;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInfo;

/** Netty's own socket tests, on our channels. docs/testing.md names those that are left out. */
@Tag("netty-suite")
@SuppressWarnings("deprecation") // Netty 4.1 has no other NIO group.
class NettySuiteTest {
  private static final String NO_BYTES = "no-bytes";

  private static final Set<String> WITHOUT_BYTES =
      Set.of(
          "testHalfClosureOnlyOneEventWhenAutoRead",
          "testAllDataReadEventTriggeredAfterHalfClosure");

  private static Rig rig;
  private static KeyDomain domain;
  private static RdmaChannels rdma;
  private static EventLoopGroup acceptors;
  private static EventLoopGroup workers;
  private ChannelStats before;

  @BeforeAll
  static void open() {
    rig = Rig.open();
    domain = KeyDomain.on(rig.pd(), Settings.defaults());
    rdma = RdmaChannels.on(domain);
    acceptors = new NioEventLoopGroup(2);
    workers = new NioEventLoopGroup(3);
  }

  @AfterAll
  static void close() {
    rdma.close();
    acceptors.shutdownGracefully(0, 1, TimeUnit.MINUTES).syncUninterruptibly();
    workers.shutdownGracefully(0, 1, TimeUnit.MINUTES).syncUninterruptibly();
    domain.close();
    rig.close();
  }

  @BeforeEach
  void count() {
    before = rdma.stats();
  }

  @AfterEach
  void rdmaHasCarriedTheBytes(TestInfo test) {
    ChannelStats after = rdma.stats();
    if (!test.getTags().contains(NO_BYTES)
        && !WITHOUT_BYTES.contains(test.getTestMethod().orElseThrow().getName())) {
      assertThat(after.tcp().bytesReceived()).isEqualTo(before.tcp().bytesReceived());
      assertThat(after.fallbacks()).isEqualTo(before.fallbacks());
      assertThat(after.rdma().bytesReceived()).isGreaterThan(before.rdma().bytesReceived());
    }
  }

  private static List<BootstrapFactory<ServerBootstrap>> servers() {
    return List.of(
        () -> new ServerBootstrap().group(acceptors, workers).channelFactory(rdma.servers()));
  }

  private static List<BootstrapFactory<Bootstrap>> clients() {
    return List.of(() -> new Bootstrap().group(workers).channelFactory(rdma.clients()));
  }

  private static List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> both() {
    return List.of(
        new BootstrapComboFactory<>() {
          @Override
          public ServerBootstrap newServerInstance() {
            return servers().get(0).newInstance();
          }

          @Override
          public Bootstrap newClientInstance() {
            return clients().get(0).newInstance();
          }
        });
  }

  @Nested
  class Echo extends SocketEchoTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class StringEcho extends SocketStringEchoTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class FixedLengthEcho extends SocketFixedLengthEchoTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class ObjectEcho extends SocketObjectEchoTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class SpdyEcho extends SocketSpdyEchoTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class GatheringWrite extends SocketGatheringWriteTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class CompositeBufferGatheringWrite extends CompositeBufferGatheringWriteTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class FileRegion extends SocketFileRegionTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class CancelWrite extends SocketCancelWriteTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class BufRelease extends SocketBufReleaseTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class AutoRead extends SocketAutoReadTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class ReadPending extends SocketReadPendingTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class DataReadInitialState extends SocketDataReadInitialStateTest {
    @Override
    @Test
    @Disabled(
        "it waits for a write before the server accepts, and ours succeed only once the peer has"
            + " them")
    public void testAutoReadOffNoDataReadUntilReadCalled(TestInfo test) {}

    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class ConditionalWritability extends SocketConditionalWritabilityTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class HalfClosed extends SocketHalfClosedTest {
    @Override
    @Test
    @Disabled("it blocks its event loop until the peer has read, and the handshake needs that loop")
    public void testAutoCloseFalseDoesShutdownOutput(TestInfo test) {}

    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class ExceptionHandling extends SocketExceptionHandlingTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class StartTls extends SocketStartTlsTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class SslGreeting extends SocketSslGreetingTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class SslSessionReuse extends SocketSslSessionReuseTest {
    @Override
    @Test
    @Disabled("it needs OpenSSL, and its subject is the TLS engine")
    public void testSslSessionTrustManagerResumption(
        SslContextBuilder server, SslContextBuilder client, TestInfo test) {}

    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  class SslEcho extends SocketSslEchoTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }

    @Override
    protected List<ByteBufAllocator> newAllocators() {
      return List.of(rdma.allocator());
    }
  }

  @Nested
  @Tag(NO_BYTES)
  class Rst extends SocketRstTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  @Tag(NO_BYTES)
  class Connect extends SocketConnectTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  @Tag(NO_BYTES)
  class MultipleConnect extends SocketMultipleConnectTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  @Tag(NO_BYTES)
  class CloseForcibly extends SocketCloseForciblyTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }
  }

  @Nested
  @Tag(NO_BYTES)
  class Addresses extends SocketAddressesTest {
    @Override
    protected List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> newFactories() {
      return both();
    }

    @Override
    protected void assertAddress(SocketAddress address) {
      assertThat(((InetSocketAddress) address).getPort()).isPositive();
    }
  }

  @Nested
  @Tag(NO_BYTES)
  class ChannelNotYetConnected extends SocketChannelNotYetConnectedTest {
    @Override
    protected List<BootstrapFactory<Bootstrap>> newFactories() {
      return clients();
    }
  }

  @Nested
  @Tag(NO_BYTES)
  class ConnectionAttempt extends SocketConnectionAttemptTest {
    @Override
    @Test
    @Disabled("it needs an outside address that drops packets")
    public void testConnectCancellation(TestInfo test) {}

    @Override
    @Test
    @Disabled("it needs an outside address that drops packets")
    public void testConnectTimeout(TestInfo test) {}

    @Override
    protected List<BootstrapFactory<Bootstrap>> newFactories() {
      return clients();
    }
  }

  @Nested
  @Tag(NO_BYTES)
  class WriteBeforeRegistered extends WriteBeforeRegisteredTest {
    @Override
    protected List<BootstrapFactory<Bootstrap>> newFactories() {
      return clients();
    }
  }

  @Nested
  @Tag(NO_BYTES)
  class ServerSuspend extends ServerSocketSuspendTest {
    @Override
    protected List<BootstrapFactory<ServerBootstrap>> newFactories() {
      return servers();
    }
  }
}
