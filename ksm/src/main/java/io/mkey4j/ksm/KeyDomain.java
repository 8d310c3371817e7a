package io.mkey4j.ksm;

import static java.util.Objects.requireNonNull;

import io.mkey4j.ksm.internal.domain.Domain;
import io.mkey4j.ksm.internal.domain.RegistrationGroup;
import io.mkey4j.ksm.internal.probe.BrokenClassPath;
import io.mkey4j.ksm.internal.probe.Devices;
import io.mkey4j.verbs.Access;
import io.mkey4j.verbs.ProtectionDomain;
import io.mkey4j.verbs.RdmaException;
import io.mkey4j.verbs.RemoteKey;
import io.mkey4j.verbs.internal.seam.Pd;
import java.net.InetAddress;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.UnaryOperator;

/**
 * Makes keys on one protection domain. Safe across threads. After {@link #close}, every call that
 * would use the device throws {@link IllegalStateException}.
 *
 * <p>This and the other interfaces of the library are for calling, not for implementing: the
 * simulator is the test double.
 */
public interface KeyDomain extends AutoCloseable {
  /** Finds out which devices can be used, and why the others cannot. Never throws. */
  static Probe probe() {
    try {
      return Devices.SYSTEM.probe();
    } catch (LinkageError e) {
      return new BrokenClassPath(e);
    }
  }

  /**
   * Opens the device that {@code verbs.device} names, or else the first real one that can connect,
   * or else the first whose link is up, or else the first that opens, with {@link Settings#load}.
   *
   * @throws RdmaException if there is none; the message gives each device's reason
   */
  static KeyDomain open() {
    return open(Settings.load());
  }

  /** As {@link #open()}, with these settings. */
  static KeyDomain open(Settings settings) {
    return Devices.SYSTEM.openFirst(settings);
  }

  /** Opens the named device, with {@link Settings#load}. */
  static KeyDomain open(String device) {
    return open(device, Settings.load());
  }

  /**
   * Opens the named device, such as {@code mlx5_0}, {@code mlx5_0:1} or {@code 192.0.2.1}, even if
   * its link is down, and allocates a protection domain on it. {@code sim} is the simulator, if
   * {@code mkey4j-sim} is on the class path.
   *
   * @throws RdmaException if it does not exist or cannot be opened
   */
  static KeyDomain open(String device, Settings settings) {
    requireNonNull(settings, "settings");
    return Devices.SYSTEM.open(device, settings);
  }

  /** Opens the device that has this host's address, with {@link Settings#load}. */
  static KeyDomain open(InetAddress address) {
    return open(address, Settings.load());
  }

  /**
   * Opens the device that has this host's address, as a RoCE GID or on an IPoIB interface. Its
   * connections then start from there.
   *
   * @throws RdmaException with {@code NO_SUCH_DEVICE}, and each device's addresses, if none has it
   */
  static KeyDomain open(InetAddress address, Settings settings) {
    return open(requireNonNull(address, "address").getHostAddress(), settings);
  }

  /** Works on a protection domain that stays the caller's, and must outlive the result. */
  static KeyDomain on(ProtectionDomain protectionDomain, Settings settings) {
    return Domain.borrowing(Pd.of(protectionDomain), settings);
  }

  /**
   * Registers the same memory on several domains in parallel, faulting pages in once. If one fails,
   * the others are undone, and the error names its device.
   */
  static Registrations registerOnAll(List<? extends KeyDomain> domains, Request request) {
    requireNonNull(domains, "domains");
    return RegistrationGroup.onAll(domains, request);
  }

  /** The protection domain on which to create queue pairs. Destroy them before {@link #close}. */
  ProtectionDomain protectionDomain();

  /** Registers memory that the caller keeps mapped until the result is closed. */
  default Registration register(long address, long length, Access access) {
    return register(Request.of(address, length, access));
  }

  /** Registers a direct buffer from its position to its limit, and keeps it reachable. */
  default Registration register(ByteBuffer buffer, Access access) {
    return register(Request.of(buffer, access));
  }

  /**
   * Registers all of a request or nothing. When this throws, every worker has stopped and nothing
   * is left pinned.
   *
   * @throws RdmaException if the kernel or the device refuses, or with {@code CANCELLED} if the
   *     thread is interrupted during parallel work; its interrupt status is then still set
   */
  Registration register(Request request);

  /** Starts {@link #register(Request)} on another thread. */
  PendingRegistration registerAsync(Request request);

  /**
   * Allocates and registers zeroed memory. It starts on a huge page, asks for transparent huge
   * pages and is faulted in parallel, which makes this the fastest way to a large pool.
   */
  OwnedMemory allocate(long length, Access access);

  /**
   * Maps part of a file read-only and registers it. The file must not shrink meanwhile.
   *
   * @throws IllegalArgumentException if {@code access} writes, or the part is not within the file
   * @throws java.io.UncheckedIOException if the file cannot be opened
   * @throws RdmaException with {@code UNSUPPORTED} if only a copy can be pinned, as before Linux
   *     6.2, unless {@link Request#allowCopy(boolean)} or {@code files.immutable} allows that
   */
  OwnedMemory map(Path file, long offset, long length, Access access);

  /**
   * As {@link #map(Path, long, long, Access)}, with a request's options.
   *
   * @param options is given the request for the mapping, and returns it with options set; it may be
   *     called twice
   * @throws IllegalArgumentException if it returns a request for another range or other rights
   */
  OwnedMemory map(
      Path file, long offset, long length, Access access, UnaryOperator<Request> options);

  /**
   * A new pool of buffers with these rights. It pins nothing yet, and closes with the domain at the
   * latest.
   */
  BufferPool pool(Access access);

  /**
   * A pool that a peer can reach only through grants, as with {@link Request#grantOnly}.
   *
   * @param local the rights of the buffers' own keys, which have no rkey
   * @param grants the most that a grant may allow
   * @throws IllegalArgumentException as {@link Request#grantOnly(Access)} does
   */
  BufferPool pool(Access local, Access grants);

  /** Chooses a pool's limit, pages and placement. */
  BufferPool.Builder poolBuilder(Access access);

  /**
   * A scope whose keys end {@code timeout} from now, unless it is renewed. The name is for {@link
   * #dump} and messages.
   *
   * @throws IllegalArgumentException if the timeout is not positive
   */
  default GrantScope scope(String name, Duration timeout) {
    return scope(name, timeout, Integer.MAX_VALUE);
  }

  /**
   * The same with a limit on its open keys, and those of what it owns, so that one client cannot
   * fill the card.
   */
  default GrantScope scope(String name, Duration timeout, int maxKeys) {
    return scope(name, timeout, maxKeys, Long.MAX_VALUE);
  }

  /**
   * The same with a limit on bytes too: those of the leases and registrations that it owns, and of
   * its keys to anything else.
   */
  GrantScope scope(String name, Duration timeout, int maxKeys, long maxBytes);

  /** This domain's cache of mapped files. */
  FileCache files();

  /**
   * Registers a range under as few keys as the device allows: one, unless it has no KSM and the
   * range is beyond its {@code max_mr_size}. All or nothing.
   */
  Registrations registerSegments(Request request);

  /** As {@link #gather(List, Access, long)}, at a random address that a peer cannot guess. */
  Grant gather(List<Piece> pieces, Access access);

  /**
   * One key that shows the pieces one after the other, from {@code iova}. It closes with any of
   * their registrations or leases. If all are empty, so is the key.
   *
   * @throws IllegalArgumentException if there is no piece, or one is from another domain or lacks a
   *     right
   */
  Grant gather(List<Piece> pieces, Access access, long iova);

  /**
   * A key in this domain to memory that another function of the adapter exported.
   *
   * @throws IllegalArgumentException if the bytes are no {@link ExportedKey#token}
   */
  Grant importKey(byte[] token);

  /**
   * Eight bytes that a peer reads to flush its earlier writes to host memory. Writes to a GPU need
   * a read of that GPU's memory instead. The key lasts as long as the domain.
   */
  RemoteKey flushKey();

  /** Whether the device can make this kind of key. */
  default boolean supports(KeyKind kind) {
    return missingCapability(kind).isEmpty();
  }

  /** What the device lacks for this kind of key; empty if nothing. */
  Optional<String> missingCapability(KeyKind kind);

  /**
   * A snapshot of what is pinned, what has failed and where the time went. Works after closing too.
   */
  DomainStats stats();

  /** The open keys with their reasons and ages, for a person; the form may change. */
  String dump();

  /**
   * Has {@link #dump} and {@code mkey4j inspect} show these holders too, until they are removed.
   */
  void addHolders(Holder.Source source);

  /** Undoes {@link #addHolders}. */
  void removeHolders(Holder.Source source);

  /**
   * Asks whether the device has been removed or reset. Every call then fails with {@code
   * DEVICE_LOST}, but closing works.
   */
  boolean isLost();

  /**
   * Completes within about a second of the device's loss, on a thread that may close this domain.
   * It fails with a {@link java.util.concurrent.CancellationException} as its cause if the domain
   * closes first.
   */
  CompletableFuture<RdmaException> whenLost();

  /** This domain's registration cache. */
  RegistrationCache cache();

  /**
   * Stops registrations under way, closes every key that is still open and logs it, then frees the
   * protection domain unless it is borrowed. Idempotent, from any thread or callback. It then waits
   * up to a second for callbacks that are under way. A release that is refused is thrown, and tried
   * again each second. If queue pairs still use the protection domain it throws too: destroy them,
   * and close again.
   */
  @Override
  void close();
}
