package io.mkey4j.netty.internal;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.Holder;
import io.mkey4j.netty.internal.card.Endpoint;
import io.mkey4j.netty.internal.wire.TcpCause;
import io.netty.buffer.ByteBuf;
import io.netty.channel.AbstractChannel;
import io.netty.channel.Channel;
import io.netty.channel.ChannelException;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelMetadata;
import io.netty.channel.ChannelOutboundBuffer;
import io.netty.channel.ChannelPromise;
import io.netty.channel.EventLoop;
import io.netty.channel.FileRegion;
import io.netty.channel.socket.ChannelInputShutdownEvent;
import io.netty.channel.socket.ServerSocketChannel;
import io.netty.channel.socket.SocketChannel;
import io.netty.channel.socket.SocketChannelConfig;
import io.netty.channel.socket.nio.NioSocketChannel;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.ProtocolException;
import java.net.SocketAddress;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.NotYetConnectedException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/**
 * A socket channel over a TCP connection of its own, which runs on the same event loop. After the
 * {@link Handshake}, a {@link Link} takes its bytes from {@link Outbound} and gives the peer's to
 * {@link Inbound}.
 */
public final class RdmaSocketChannel extends AbstractChannel implements SocketChannel {
  private static final ChannelMetadata METADATA = new ChannelMetadata(false, 16);

  final NioSocketChannel tcp;
  final Inbound inbound = new Inbound(this);
  final Outbound outbound = new Outbound(unsafe().outboundBuffer());

  /** Its event loop, whichever that is when the task runs. */
  final Executor loop = this::execute;

  private final Transport transport;
  private final RdmaChannelConfig config;
  private final OutputEnd outputEnd = new OutputEnd(this);
  private final AtomicBoolean advanceQueued = new AtomicBoolean();
  private @Nullable Handshake handshake;
  private @Nullable ChannelFuture tcpDeregistered;
  private volatile @Nullable Link link;
  private @Nullable Throwable failure;
  private boolean aborted;
  private volatile boolean connected;
  private volatile boolean open = true;

  RdmaSocketChannel(
      @Nullable Channel parent, Transport transport, java.nio.channels.SocketChannel socket) {
    super(parent);
    this.transport = transport;
    tcp = new NioSocketChannel(socket);
    tcp.config().setAutoRead(false).setAllowHalfClosure(true);
    tcp.pipeline().addLast(new TcpHandler());
    config = new RdmaChannelConfig(this, socket.socket());
    config.setAllocator(transport.allocator());
    connected = parent != null;
  }

  public static RdmaSocketChannel open(Transport transport) {
    try {
      return new RdmaSocketChannel(null, transport, java.nio.channels.SocketChannel.open());
    } catch (IOException e) {
      throw new ChannelException("cannot open a socket", e);
    }
  }

  public boolean usesRdma() {
    return link instanceof RdmaLink;
  }

  @Override
  public ServerSocketChannel parent() {
    return (ServerSocketChannel) super.parent();
  }

  @Override
  public SocketChannelConfig config() {
    return config;
  }

  @Override
  public ChannelMetadata metadata() {
    return METADATA;
  }

  @Override
  public boolean isOpen() {
    return open;
  }

  @Override
  public boolean isActive() {
    return open && connected;
  }

  @Override
  public InetSocketAddress localAddress() {
    return tcp.localAddress();
  }

  @Override
  public InetSocketAddress remoteAddress() {
    return tcp.remoteAddress();
  }

  @Override
  public boolean isInputShutdown() {
    return inbound.isShutDown() || !isActive();
  }

  @Override
  public boolean isOutputShutdown() {
    return outputEnd.hasBegun() || !isActive();
  }

  @Override
  public boolean isShutdown() {
    return isInputShutdown() && isOutputShutdown();
  }

  @Override
  public ChannelFuture shutdownInput() {
    return shutdownInput(newPromise());
  }

  @Override
  public ChannelFuture shutdownInput(ChannelPromise promise) {
    return whileActive(
        promise,
        () -> {
          inbound.shutDown();
          advance();
          promise.trySuccess();
        });
  }

  @Override
  public ChannelFuture shutdownOutput() {
    return shutdownOutput(newPromise());
  }

  @Override
  public ChannelFuture shutdownOutput(ChannelPromise promise) {
    return whileActive(promise, () -> outputEnd.shutDown(promise));
  }

  @Override
  public ChannelFuture shutdown() {
    return shutdown(newPromise());
  }

  @Override
  public ChannelFuture shutdown(ChannelPromise promise) {
    return whileActive(
        promise,
        () -> {
          inbound.shutDown();
          advance();
          outputEnd.shutDown(promise);
        });
  }

  @Override
  protected AbstractUnsafe newUnsafe() {
    return new RdmaUnsafe();
  }

  // Registering the TCP connection tells.
  @Override
  protected boolean isCompatible(EventLoop candidate) {
    return true;
  }

  @Override
  protected SocketAddress localAddress0() {
    return tcp.localAddress();
  }

  @Override
  protected SocketAddress remoteAddress0() {
    return tcp.remoteAddress();
  }

  @Override
  @SuppressWarnings("deprecation") // Netty 4.1 has no other.
  protected void doRegister() {
    transport.channels.add(this);
    if (tcpDeregistered != null) {
      ChannelFuture unused =
          tcpDeregistered.addListener(done -> runNowOrSoon(this::registerTcpAgain));
      return;
    }
    Throwable refusal = eventLoop().register(tcp).cause();
    if (refusal != null) {
      throw new ChannelException("RDMA channels need a NIO event loop", refusal);
    }
    if (connected) {
      startHandshake(false);
    }
  }

  @Override
  protected void doDeregister() {
    if (open) {
      tcpDeregistered = tcp.deregister();
    }
  }

  @Override
  protected void doBind(SocketAddress local) {
    ChannelFuture unused = tcp.bind(local).syncUninterruptibly();
  }

  @Override
  protected void doDisconnect() {
    doClose();
  }

  @Override
  protected void doClose() {
    open = false;
    transport.channels.remove(this);
    CompletableFuture<?> unusedStop = stop();
    outbound.abandon();
    inbound.shutDown();
    outputEnd.giveUp();
    if (tcp.isRegistered()) {
      ChannelFuture unused = tcp.close();
    } else {
      tcp.unsafe().closeForcibly();
    }
  }

  @Override
  protected void doShutdownOutput() {
    outbound.abandon();
  }

  @Override
  protected void doBeginRead() {
    inbound.read();
    readTcpIfWanted();
  }

  @Override
  protected Object filterOutboundMessage(Object message) throws ClosedChannelException {
    if (outputEnd.hasBegun()) {
      throw new ClosedChannelException();
    } else if (message instanceof ByteBuf || message instanceof FileRegion) {
      return message;
    }
    throw new UnsupportedOperationException(
        "unsupported message type: "
            + message.getClass().getName()
            + " (expected: ByteBuf, FileRegion)");
  }

  @Override
  protected void doWrite(ChannelOutboundBuffer flushed) {
    if (failure != null) {
      linkFailed(failure, true);
    } else if (link == null) {
      requireNonNull(handshake).hurry();
    } else {
      advance();
      progressed();
    }
  }

  /**
   * Its own buffer, and what it has queued both ways. From another thread that may be a little old.
   */
  Holder asHolder() {
    ChannelOutboundBuffer writes = unsafe().outboundBuffer();
    return new Holder(
        "channel",
        toString(),
        Endpoint.SIZE + inbound.bytes() + (writes == null ? 0 : writes.totalPendingWriteBytes()),
        1);
  }

  /** Runs a task on the event loop, or {@code otherwise} here if that has shut down. */
  void runOrElse(Runnable task, Runnable otherwise) {
    try {
      execute(task);
    } catch (RejectedExecutionException shutDown) {
      otherwise.run();
    }
  }

  void runNowOrSoon(Runnable task) {
    if (!isRegistered() || eventLoop().inEventLoop()) {
      task.run();
    } else {
      runOrElse(task, () -> {});
    }
  }

  Future<?> schedule(long nanos, Runnable task) {
    return eventLoop().schedule(() -> runNowOrSoon(task), Math.max(0, nanos), TimeUnit.NANOSECONDS);
  }

  void closeSoon() {
    runOrElse(() -> unsafe().close(voidPromise()), () -> {});
  }

  void advance() {
    Link current = link;
    if (current != null) {
      current.advance();
    }
  }

  void advanceSoon() {
    if (advanceQueued.compareAndSet(false, true)) {
      runOrElse(
          () -> {
            advanceQueued.set(false);
            advance();
            progressed();
          },
          () -> {});
    }
  }

  void progressed() {
    outputEnd.progressed();
  }

  boolean isShakingHands() {
    return link == null && !aborted;
  }

  /** Whether it is closing with nothing to say. */
  boolean isLeaving() {
    return !open && outbound.isEmpty();
  }

  /** As {@link Link#endOutput}, and false while writes are left. */
  boolean endOutputIfEmpty(boolean closing) {
    Link current = link;
    if (current == null) {
      requireNonNull(handshake).hurry();
    }
    if (current == null || !outbound.isEmpty()) {
      return false;
    }
    // What is flushed from now on would follow the end.
    outbound.abandon();
    return current.endOutput(closing);
  }

  void finishShutdown(ChannelPromise promise) {
    ((AbstractUnsafe) unsafe()).shutdownOutput(promise);
  }

  void useTcp(TcpCause cause, String detail) {
    transport.counters.fellBack(cause, this, detail);
    use(new TcpLink(this, transport.counters));
  }

  void useRdma(RdmaLink chosen) {
    chosen.choose();
    use(chosen);
  }

  /** {@code rest} is what came after the handshake, on TCP. */
  void handshakeEnded(ByteBuf rest) {
    transport.counters.tcp.received.add(rest.readableBytes());
    inbound.add(rest);
    inbound.deliverSoon();
  }

  /** Under RDMA, TCP is read so as to hear of its end. */
  void readTcpIfWanted() {
    if (handshake != null) {
      tcp.config().setAutoRead(!handshake.isOver() || usesRdma() || inbound.wantsMore());
    }
  }

  /**
   * No more bytes can go or come. Those that have come are still read, unless a write is left.
   *
   * @param inputEnded whether the peer's were complete
   */
  void linkFailed(Throwable cause, boolean inputEnded) {
    failure = cause;
    afterKeys(
        () -> {
          if (open && !outbound.isEmpty() && !config.isAutoClose()) {
            outbound.failAll(cause);
            outputEnd.shutDown(newPromise());
            inbound.end(cause);
            progressed();
          } else if (!open || !outbound.isEmpty()) {
            // What the application is asking for comes before the error.
            for (long before = -1;
                inbound.bytes() != before && inbound.bytes() > 0;
                inbound.deliver()) {
              before = inbound.bytes();
            }
            abort(cause, !inputEnded || inbound.bytes() > 0);
          } else {
            inbound.end(cause);
            progressed();
          }
        });
  }

  /** Tells the pipeline, fails the writes and closes. */
  void abort(Throwable cause) {
    abort(cause, true);
  }

  /** Stops every transfer, and runs the step once no peer can reach a write's bytes. */
  void afterKeys(Runnable step) {
    CompletableFuture<?> unused = stop().whenComplete((dead, refusal) -> runNowOrSoon(step));
  }

  private void abort(Throwable cause, boolean tellsPipeline) {
    if (aborted) {
      return;
    }
    aborted = true;
    failure = cause;
    afterKeys(
        () -> {
          if (open && tellsPipeline) {
            pipeline().fireExceptionCaught(cause);
          }
          outbound.failAll(cause);
          outputEnd.giveUp();
          unsafe().close(voidPromise());
        });
  }

  private CompletableFuture<?> stop() {
    if (handshake != null) {
      handshake.stop();
    }
    Link current = link;
    return current != null ? current.stop() : CompletableFuture.completedFuture(null);
  }

  private void use(Link chosen) {
    link = chosen;
    advanceSoon();
  }

  private void registerTcpAgain() {
    ChannelFuture unused = eventLoop().register(tcp).addListener(done -> inbound.deliverSoon());
  }

  private void startHandshake(boolean isClient) {
    Handshake started = new Handshake(this, transport, isClient);
    handshake = started;
    if (isClient) {
      started.start();
    }
    readTcpIfWanted();
  }

  private void execute(Runnable task) {
    eventLoop()
        .execute(
            () -> {
              if (eventLoop().inEventLoop()) {
                task.run();
              } else {
                execute(task);
              }
            });
  }

  private ChannelFuture whileActive(ChannelPromise promise, Runnable step) {
    runNowOrSoon(
        () -> {
          if (isActive() && handshake != null) {
            step.run();
          } else {
            promise.tryFailure(
                open ? new NotYetConnectedException() : new ClosedChannelException());
          }
        });
    return promise;
  }

  private final class RdmaUnsafe extends AbstractUnsafe {
    @Override
    public void connect(SocketAddress remote, SocketAddress local, ChannelPromise promise) {
      if (promise.isDone() || !ensureOpen(promise)) {
        return;
      }
      tcp.config().setConnectTimeoutMillis(config.getConnectTimeoutMillis());
      promise.addListener(
          done -> {
            if (done.isCancelled()) {
              close(voidPromise());
            }
          });
      tcp.connect(remote, local)
          .addListener(
              attempt -> {
                if (!attempt.isSuccess() || !open) {
                  promise.tryFailure(open ? attempt.cause() : new ClosedChannelException());
                  return;
                }
                connected = true;
                startHandshake(true);
                promise.trySuccess();
                pipeline().fireChannelActive();
              });
    }

    @Override
    protected @Nullable Executor prepareToClose() {
      boolean lingers =
          isActive()
              && handshake != null
              && failure == null
              && tcp.isActive()
              && config.getSoLinger() != 0
              && !eventLoop().isShuttingDown();
      open = false;
      inbound.shutDown();
      if (lingers && (link == null || usesRdma() || !outbound.isEmpty())) {
        return outputEnd::close;
      }
      return stop().isDone() ? null : RdmaSocketChannel.this::afterKeys;
    }
  }

  private final class TcpHandler extends ChannelInboundHandlerAdapter {
    @Override
    public void channelRead(ChannelHandlerContext context, Object message)
        throws ProtocolException {
      ByteBuf bytes = (ByteBuf) message;
      try {
        if (!requireNonNull(handshake).isOver()) {
          handshake.received(bytes);
        } else if (usesRdma()) {
          throw new ProtocolException("the peer sent bytes by TCP after it had chosen RDMA");
        } else {
          transport.counters.tcp.received.add(bytes.readableBytes());
          inbound.add(bytes.retain());
        }
      } finally {
        bytes.release();
      }
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext context) {
      inbound.deliver();
      readTcpIfWanted();
    }

    @Override
    public void userEventTriggered(ChannelHandlerContext context, Object event) {
      if (!(event instanceof ChannelInputShutdownEvent) || aborted) {
        return;
      }
      if (!requireNonNull(handshake).isOver()) {
        handshake.ended();
      }
      if (link instanceof RdmaLink rdma) {
        rdma.tcpEnded();
      } else {
        inbound.end(null);
      }
    }

    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
      inbound.deliver();
      if (link instanceof RdmaLink rdma
          && cause instanceof IOException
          && !(cause instanceof ProtocolException)) {
        // A reset can overtake bytes that the card has already taken.
        rdma.tcpEnded();
      } else {
        abort(cause);
      }
    }

    // As after a connect that failed, or when the event loop shuts down.
    @Override
    public void channelUnregistered(ChannelHandlerContext context) {
      if (!tcp.isOpen()) {
        unsafe().close(voidPromise());
        outputEnd.giveUp();
      }
    }
  }
}
